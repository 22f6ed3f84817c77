"""The layers by which kernels are judged: in `./dev counts`, and in the self-test's report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import vkq
from vkq import recipes
from vkq._models.caches.kv_cache import as_cached

LINEAR = 2048  # K and N
CHANNELS, IMAGE = 128, 28
HEADS, WIDTH, KEYS = 32, 64, 1024  # with 8 key heads, as in Llama 3.2 1B


@dataclass(frozen=True)
class HotLayer:
    name: str
    build: Callable[[], tuple[nn.Module, tuple[Tensor, ...]]]
    multiply_adds: int
    least_bytes: int  # its weights, or its keys and values
    arithmetic: str  # the fastest that it may use: fp32, fp16 or int8
    # The most instructions in loops for 100 multiply-adds, by the start of a GPU's name.
    targets: dict[str, int]

    @property
    def in_tree_has_it(self) -> bool:
        """Its attention exists only in a whole decoder, and it has no codebooks."""
        return self.name.startswith(("8da4w", "4w", "convolution")) and self.arithmetic != "fp16"

    @torch.no_grad()
    def export(self) -> bytes:
        torch.manual_seed(0)
        precision = "fp16" if self.arithmetic == "fp16" else "fp32"
        return bytes(vkq.export(*self.build(), precision=precision).buffer)


class _Attention(nn.Module):
    """A decoder's, with the fp16 cache that it has by default. Its queries see all the keys."""

    keys: Tensor
    values: Tensor
    mask: Tensor

    def __init__(self, tokens: int, key_heads: int) -> None:
        super().__init__()
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, key_heads, KEYS, WIDTH, dtype=torch.half))
        self.register_buffer("mask", torch.ones(tokens, KEYS, dtype=torch.bool))

    def forward(self, query: Tensor, key: Tensor, value: Tensor, positions: Tensor) -> Tensor:
        self.keys.index_copy_(2, positions, as_cached(key, torch.half))
        self.values.index_copy_(2, positions, as_cached(value, torch.half))
        attend = nn.functional.scaled_dot_product_attention
        return attend(query, self.keys.float(), self.values.float(), self.mask, enable_gqa=True)


def _build_linear(scheme: str, rows: int) -> tuple[nn.Module, tuple[Tensor, ...]]:
    layer = nn.Sequential(nn.Linear(LINEAR, LINEAR, bias=False))
    return recipes.quantize(layer, scheme), (torch.randn(rows, LINEAR),)


def _build_convolution() -> tuple[nn.Module, tuple[Tensor, ...]]:
    image = torch.randn(1, CHANNELS, IMAGE, IMAGE)
    layer = nn.Sequential(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.ReLU())
    return recipes.quantize_static(layer, [image]), (image,)


def _build_attention(
    tokens: int, heads: int, key_heads: int
) -> tuple[nn.Module, tuple[Tensor, ...]]:
    query, key, value = (torch.randn(1, n, tokens, WIDTH) for n in (heads, key_heads, key_heads))
    return _Attention(tokens, key_heads), (query, key, value, torch.arange(tokens))


def _linear(scheme: str, rows: int, arithmetic: str, **targets: int) -> HotLayer:
    name = f"{scheme}_{rows}" + "_fp16" * (arithmetic == "fp16")
    weight_bytes = LINEAR * LINEAR // 2 + LINEAR * LINEAR // 32 * 2
    build = partial(_build_linear, scheme, rows)
    return HotLayer(name, build, rows * LINEAR * LINEAR, weight_bytes, arithmetic, targets)


def _attention(name: str, tokens: int, heads: int, key_heads: int, **targets: int) -> HotLayer:
    build = partial(_build_attention, tokens, heads, key_heads)
    cache_bytes = 2 * key_heads * KEYS * WIDTH * 2
    return HotLayer(name, build, 2 * heads * tokens * KEYS * WIDTH, cache_bytes, "fp32", targets)


_CONVOLUTION_WEIGHTS = 9 * CHANNELS * CHANNELS

HOT_LAYERS = (
    _linear("8da4w", 1, "int8", Adreno=125, Mali=110),
    _linear("8da4w", 128, "int8", Adreno=55, Mali=62),
    _linear("4w", 1, "fp32", Adreno=400, Mali=285),
    _linear("4w", 128, "fp32", Adreno=170, Mali=165),
    _linear("4w", 128, "fp16", Adreno=170, Mali=110),
    _linear("codebook4", 1, "int8"),
    _linear("codebook4", 128, "int8"),
    HotLayer(
        "convolution",
        _build_convolution,
        IMAGE * IMAGE * _CONVOLUTION_WEIGHTS,
        _CONVOLUTION_WEIGHTS,
        "int8",
        {"Adreno": 47, "Mali": 45},
    ),
    _attention("attention_128", 128, HEADS, 8, Adreno=280, Mali=220),
    _attention("attention_1", 1, HEADS, 8),
    _attention("attention_1_of_3", 1, 9, 3),  # SmolLM2's heads
)
