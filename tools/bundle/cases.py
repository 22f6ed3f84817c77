"""Small models that together reach every kernel, and every choice of their plans."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, randn
from torch.export import Dim
from torch.nn import functional

from tools.random_graphs.program import decoded
from vkq import recipes
from vkq._experts import ExpertLinear
from vkq._quantize.formats.superblock import SuperblockFormat
from vkq._quantize.layers import hold_codes
from vkq._quantize.weight_format import CodedWeight
from vkq.nn import QuantizedEmbedding, QuantizedEmbeddingBag, non_maximum_suppression

qd, ops = torch.ops.quantized_decomposed, torch.ops.vkq
INT8 = (-128, 127, torch.int8)
_SUMS = 2e-4
_HALVES = 5e-3


@dataclass(frozen=True)
class Case:
    name: str
    model: nn.Module
    calls: Sequence[tuple[Tensor, ...]]  # the first is traced
    tolerance: float = 0  # times the largest element of the result
    dynamic_shapes: Any = None
    precision: str = "fp32"


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Tensor) -> Any:
        return self.function(*args)


class _Counter(nn.Module):
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.arange(10.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x) * 2


class _NextToken(nn.Module):
    """A decoder's attention, with its rotation and its caches."""

    keys: Tensor
    values: Tensor

    def __init__(self, is_int8: bool = False) -> None:
        super().__init__()
        self._pack = torch.ops.vkq.pack_rows if is_int8 else nn.Identity()
        self._unpack = torch.ops.vkq.unpack_rows if is_int8 else nn.Identity()
        self.register_buffer("keys", self._pack(randn(1, 2, 96, 32)))
        self.register_buffer("values", self._pack(randn(1, 2, 96, 32)))

    def forward(self, q: Tensor, k: Tensor, v: Tensor, angles: Tensor, position: Tensor) -> Tensor:
        def rotated(x: Tensor) -> Tensor:
            return x * angles.cos() + torch.cat([-x[..., 16:], x[..., :16]], -1) * angles.sin()

        # The running sums stand for the projections.
        self.keys[:, :, position] = self._pack(rotated(k.cumsum(1)))
        self.values[:, :, position] = self._pack(v.cumsum(1))
        mask = torch.arange(96) <= position[:, None]
        attend = functional.scaled_dot_product_attention
        keys, values = self._unpack(self.keys), self._unpack(self.values)
        return attend(rotated(q.cumsum(1)), keys, values, mask, enable_gqa=True)


def _plain(name: str, function: Callable[..., Any], *args: Tensor, tolerance: float = 0) -> Case:
    return Case(name, _Function(function), [args], tolerance)


def _codes(*shape: int, low: int = -128, high: int = 127) -> Tensor:
    return torch.randint(low, high + 1, shape, dtype=torch.int8)


def _scales(*shape: int) -> Tensor:
    return torch.rand(shape) * 0.05 + 0.01


def _round_trip(x: Tensor, scale: Tensor, zero: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    codes = qd.quantize_per_channel(x, scale, zero, axis, *INT8)
    return codes, qd.dequantize_per_channel(codes, scale, zero, axis, *INT8)


def _conversions() -> Iterator[Case]:
    def per_tensor(x: Tensor) -> tuple[Tensor, Tensor]:
        codes = qd.quantize_per_tensor(x, 0.25, 3, *INT8)
        return codes, qd.dequantize_per_tensor(codes, 0.25, 3, *INT8)

    yield _plain("per_tensor_ties", per_tensor, torch.arange(-400.0, 401) / 8)
    for name, axis in [("per_row", 0), ("per_column", 1)]:
        model = _Function(lambda x, scale, zero, axis=axis: _round_trip(x, scale, zero, axis))
        shapes = [(8, n) if axis == 0 else (n, 8) for n in (32, 33, 12, 3)]
        calls = [(randn(shape), _scales(8), _codes(8, low=-9, high=9).long()) for shape in shapes]
        sizes = ({1 - axis: Dim("length", max=64)}, None, None)
        yield Case(name, model, calls[: 4 - 2 * axis], 0, (sizes,))

    def bounded(x: Tensor, scale: Tensor, zero: Tensor, low: Tensor, high: Tensor) -> Any:
        return qd.quantize_per_tensor.tensor2(x, scale, zero, low, high, torch.int8)

    parameters = _scales(1), torch.tensor([1]), torch.tensor(-8), torch.tensor(7)
    yield _plain("tensor_bounds", bounded, randn(9, 7) / 4, *parameters)
    yield _plain(
        "choose_qparams",
        lambda x: qd.choose_qparams.tensor(x, -128, 127, 1e-9, torch.int8),
        randn(70, 130),
        tolerance=1e-6,
    )
    yield _plain(
        "float8",
        lambda x: x.to(torch.float8_e4m3fn).float() + x.to(torch.float8_e5m2).float(),
        randn(5, 33) * 20,
    )


def _tables() -> Iterator[Case]:
    rows, offsets = torch.tensor([0, 49, 7, 7, 21]), torch.tensor([0, 2, 2])
    table = QuantizedEmbedding.from_float(nn.Embedding(50, 24), bits=4)
    yield Case("embedding", table, [(rows,)], 1e-6)
    bag = QuantizedEmbeddingBag.from_float(nn.EmbeddingBag(50, 24), bits=8)
    yield Case("embedding_bag", bag, [(rows, offsets)], _SUMS)
    yield _plain(
        "optimized_ranges",
        lambda x: ops.choose_qparams_optimized(x, 200, 0.16, 4),
        randn(3, 64),
        tolerance=_SUMS,
    )
    yield _plain(
        "nearest_code",
        lambda x, book: ops.quantize_codebook(x, book, 4, [-1, -1]),
        randn(12, 20),
        randn(1, 1, 16, 1),
    )
    yield _plain(
        "codebook",
        lambda codes, book, scale: ops.dequantize_scaled_codebook(codes, book, scale, torch.float),
        _codes(8, 8, low=0, high=3),
        randn(4, 1, 1),
        _scales(8, 1, 1),
    )


def _in_superblocks() -> nn.Module:
    """A layer as a GGUF file's Q4_K becomes."""
    layer, multiples = nn.Linear(256, 36), _codes(2, 36, 8, low=1, high=63)
    factors = (_scales(36, 1, 2) / 100).half().float()
    coded = CodedWeight(SuperblockFormat(4, 32), _codes(36, 256, low=0, high=15), *multiples)
    hold_codes(layer, replace(coded, factors=factors))
    return layer


def _with_rounded_weights() -> nn.Module:
    """A layer of an fp32 model whose weights were decoded in bf16."""
    weight = _codes(36, 64, low=-8, high=7), _scales(36, 1)
    return _Function(lambda x: functional.linear(x, decoded(*weight).bfloat16().float()))


def _layers() -> Iterator[Case]:
    rows = ({0: Dim("rows", max=64)},)
    for scheme in ["float", "4w", "8w", "8da4w", "8da8w", "8da5w", "codebook4"]:
        linear: nn.Module = nn.Sequential(nn.Linear(128, 72), nn.GELU())
        linear = linear if scheme == "float" else recipes.quantize(linear, scheme)
        calls = [(randn(count, 128),) for count in (37, 1)]
        yield Case(f"linear_{scheme}", linear, calls, _SUMS, rows)
        if scheme == "4w":
            yield Case("linear_4w_fp16", linear, calls[:1], _HALVES, precision="fp16")
    yield Case("linear_superblocks", _in_superblocks(), [(randn(1, 256),)], _SUMS)
    yield Case("linear_rounded_weights", _with_rounded_weights(), [(randn(1, 64),)], _SUMS)
    # One step of an int8 result is under 1% of its range, and a tie may fall either way.
    for name, groups in [("convolution", 1), ("depthwise", 32)]:
        image, layer = randn(1, 32, 13, 11), nn.Conv2d(32, 32, 3, padding=1, groups=groups)
        model = recipes.quantize_static(nn.Sequential(layer, nn.ReLU()), [image])
        yield Case(f"{name}_int8", model, [(image,)], 0.005)
    image, layer = randn(1, 256, 5, 5), nn.Conv2d(256, 32, 3, padding=1)
    model = recipes.quantize_static(nn.Sequential(layer), [image])
    yield Case("small_image_int8", model, [(image,)], 0.005)
    attend = functional.scaled_dot_product_attention
    heads, mask = randn(3, 1, 2, 40, 32).unbind(), torch.ones(40, 40).tril().bool()
    yield _plain("attention", attend, *heads, mask, tolerance=_SUMS)
    few = randn(1, 2, 3, 32), *randn(2, 1, 2, 256, 32)
    yield _plain("few_tokens", attend, *few, tolerance=_SUMS)
    token = (
        randn(1, 6, 1, 32),
        randn(1, 2, 1, 32),
        randn(1, 2, 1, 32),
        randn(1, 32),
        torch.tensor([70]),
    )
    yield Case("next_token", _NextToken(), [token], _SUMS)
    yield Case("next_token_int8", _NextToken(is_int8=True), [token], 0.005)
    yield _plain("packed_rows", torch.ops.vkq.pack_rows, randn(3, 7, 32))


def _others() -> Iterator[Case]:
    def norms(x: Tensor) -> tuple[Tensor, ...]:
        return functional.layer_norm(x, [300]), x.softmax(1)

    def reductions(x: Tensor) -> tuple[Tensor, ...]:
        return x.sum(1), x.amax(0), x.cumsum(1)

    def windows(x: Tensor) -> tuple[Tensor, ...]:
        doubled = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return functional.max_pool2d(x, 2), doubled

    def formulas(x: Tensor) -> Tensor:
        parts = x.sin() * x.sigmoid(), (x.abs() + 1).log() - x.tanh(), x.atan() + x.fmod(0.7)
        return torch.cat(parts, 1).T.contiguous()

    yield _plain("norms", norms, randn(5, 300), tolerance=_SUMS)
    yield _plain("reductions", reductions, randn(6, 700), tolerance=_SUMS)
    yield _plain(
        "distances", partial(torch.cdist, p=1), randn(9, 40), randn(7, 40), tolerance=_SUMS
    )
    yield _plain("windows", windows, randn(1, 4, 9, 10), tolerance=_SUMS)
    yield _plain("formulas", formulas, randn(9, 31) * 3, tolerance=_SUMS)
    yield Case("state", _Counter(), [(randn(10),)])


class _Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = ExpertLinear(randn(6, 24, 64), None, shares_inputs=True)

    def forward(self, x: Tensor, experts: Tensor) -> Any:
        return self.layer(x, experts)


def _routing_and_scans() -> Iterator[Case]:
    def in_order(x: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        return x.sort().values, x[:4].index_add(0, rows, x)

    def scans(x: Tensor, gains: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        values, rates = x[..., :4], -state.abs()
        mamba = ops.recurrence(x, x, values, gains, state, None, rates, False)
        kimi = ops.recurrence(x, x, values, gains, state, -x.abs(), None, True, True)
        return *mamba, *kimi, *ops.recurrence(x, x, values, gains, state, -gains, None, True)

    yield _plain(
        "sorting", in_order, randn(6, 300), torch.tensor([3, 0, 3, 1, 3, 0]), tolerance=1e-6
    )
    tokens = functional.normalize(randn(1, 5, 2, 32), dim=3), torch.rand(1, 5, 2, 1)
    yield _plain("scans", scans, *tokens, randn(1, 2, 4, 32), tolerance=_SUMS)
    call = randn(4, 64), torch.tensor([5, 0, 2, 5])
    yield Case("experts", recipes.quantize(_Experts(), "8da4w"), [call], _SUMS)
    call = randn(70, 64), torch.randint(5, (70,))
    yield Case("grouped_experts", recipes.quantize(_Experts(), "8da4w"), [call], _SUMS)


def _sequences_and_boxes() -> Iterator[Case]:
    def resized(x: Tensor) -> Tensor:
        return functional.interpolate(x, (7, 20), mode="bicubic", antialias=True)

    lstm = recipes.quantize(nn.LSTM(32, 160, bidirectional=True), "4w")
    yield Case("lstm", lstm, [(randn(9, 2, 32),)], _SUMS)
    yield Case("gru", nn.GRU(5, 30), [(randn(9, 2, 5),)], _SUMS)
    yield _plain("antialiased", resized, randn(1, 3, 30, 17), tolerance=_SUMS)
    corners = torch.rand(2, 300, 2)
    boxes, scores = torch.cat([corners, corners + 0.3], 2), randn(2, 300)
    yield _plain("suppression", partial(non_maximum_suppression, count=20), boxes, scores)


def all_cases() -> list[Case]:
    torch.manual_seed(0)
    groups = _conversions, _tables, _layers, _others, _routing_and_scans, _sequences_and_boxes
    return [case for group in groups for case in group()]
