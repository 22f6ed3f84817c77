"""Traces a weight back to the constants that it is decoded from."""

from dataclasses import replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32, HALF_DTYPES, format_of, integer_range
from vkq.backend.ir.sizes import Shape, upper_bound
from vkq.backend.ir.terms import Call, Term, arguments_of, constant_of
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import dimension_order, select
from vkq.backend.operations.codebook import DecodeCodebook
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import QParam
from vkq.backend.weights.matrix import Matrix, Weight
from vkq.backend.weights.superblocks import Superblocks

_UNSQUEEZED = (1, 0)  # the size and the stride of a dimension that a view has added


def linear_matrix(flow: Dataflow, value: Value) -> Matrix | None:
    """From [N, K]."""
    weight = _weight_for_reader(flow, value)
    return Matrix.of(weight.map(lambda table: table.unsqueeze(1))) if weight else None


def convolution_matrix(
    flow: Dataflow, value: Value, transposed: bool, groups: int
) -> Matrix | None:
    """From PyTorch's [outputs, inputs / groups, height, width]; transposed, inputs come first."""
    weight = per_channel_weight(flow, value, axis=int(transposed))
    if weight is None:
        return None
    if transposed:
        weight = weight.map(lambda table: table.transpose(0, 1))

    def to_n_taps_k(table: torch.Tensor) -> torch.Tensor:
        # First to [groups, outputs / groups, inputs / groups, height, width].
        if transposed:
            inputs = max(table.shape[1], groups)  # a table of scales has one for all inputs
            by_group = table.expand(-1, inputs, -1, -1).unflatten(1, (groups, -1)).transpose(0, 1)
        else:
            by_group = table.unflatten(0, (groups, -1))
        # No quad of columns may span two groups. A group's first column serves as its filler.
        fillers = -by_group.shape[1] % 4 if groups > 1 else 0
        by_group = torch.cat([by_group, *[by_group[:, :1]] * fillers], 1)
        return by_group.flatten(0, 1).flatten(2).transpose(1, 2)

    matrix = Matrix.of(weight.per_row().map(to_n_taps_k))
    return matrix if matrix and matrix.has_whole_zeros else None


def per_channel_weight(flow: Dataflow, value: Value, axis: int) -> Weight | None:
    """If its scales and zero points change along that axis alone, and the latter are integers."""
    weight = _weight_for_reader(flow, value)
    if weight is None or weight.codebook is not None:
        return None
    if weight.zeros is not None and weight.zeros.is_floating_point():
        return None
    return weight if all(table.numel() == table.shape[axis] for table in weight.qparams) else None


def _weight_for_reader(flow: Dataflow, value: Value) -> Weight | None:
    """A half-precision layer computes in fp32, so it needs no rounding to its own dtype."""
    weight = _weight_behind(flow, value)
    if weight and value.dtype in HALF_DTYPES and weight.rounding == format_of(value.dtype):
        return replace(weight, rounding=None)
    return weight


def _weight_behind(flow: Dataflow, value: Value) -> Weight | None:
    """The view may permute and unsqueeze what a task has decoded, or join a row's dimensions."""
    if (tensor := value.as_tensor()) is not None:
        return Weight(tensor)
    task = flow.task_of(value)
    if task is None or not all(isinstance(size, int) for size in value.shape):
        return None
    if value.rank > task.result.rank and _UNSQUEEZED in value.axes:
        added = value.axes.index(_UNSQUEEZED)
        squeezed = _weight_behind(flow, select(value, added, 0))
        return squeezed.map(lambda table: table.unsqueeze(added)) if squeezed else None
    order = dimension_order(value, task.result)
    if order is None:
        return _with_joined_dimensions(flow, value, task.result)
    match task.operation:
        case Dequantize() as dequantize:
            weight = _dequantized(flow, dequantize)
        case DecodeCodebook(width=1) as decode:
            weight = _looked_up(decode)
        case Pointwise(term=term):
            weight = _computed(flow, term)
        case _:
            weight = None
    weight = weight.rounded_to(task.result.format) if weight else None
    if weight is None:
        return None
    # A codebook has one more dimension, which stays last.
    return weight.map(lambda table: table.permute(*order, *range(len(order), table.dim())))


def _with_joined_dimensions(flow: Dataflow, view: Value, whole: Value) -> Weight | None:
    """As a 3-D convolution's weight is, to serve a 2-D one. Each row has one scale."""
    keeps_rows = view.rank > 1 and view.shape[0] == whole.shape[0] and view.count == whole.count
    is_reshape = view.has_order(range(view.rank)) and whole.has_order(range(whole.rank))
    weight = _weight_behind(flow, whole) if keeps_rows and is_reshape else None
    if weight is None or weight.codebook is not None:
        return None
    if any(table.numel() != len(table) for table in weight.qparams):
        return None
    by_row = weight.map(lambda table: table.reshape(len(table), -1, *[1] * (view.rank - 2)))
    return replace(by_row, codes=weight.codes.reshape([upper_bound(n) for n in view.shape]))


def _dequantized(flow: Dataflow, dequantize: Dequantize) -> Weight | None:
    codes, grid = _weight_behind(flow, dequantize.source), dequantize.blocks.grid
    if codes is None or codes.rounding:
        return None
    if isinstance(dequantize.scale, Value) and flow.task_of(dequantize.scale):
        return _with_quantized_scales(flow, codes, dequantize)
    scales, zeros = _as_grid(dequantize.scale, grid), _as_grid(dequantize.zero_point, grid)
    if scales is None or zeros is None or codes.scales is not None:
        return None
    if dequantize.zero_point == 0:
        return replace(codes, scales=scales)
    is_plain = codes.zeros is None and codes.codebook is None
    return replace(codes, scales=scales, zeros=zeros) if is_plain else None


def _with_quantized_scales(flow: Dataflow, codes: Weight, dequantize: Dequantize) -> Weight | None:
    """The scales and any offsets are dequantized themselves, and a zero point is their ratio."""
    levels: list[object] = [dequantize.scale]
    if dequantize.zero_point != 0:
        ratio = flow.computed_by(dequantize.zero_point, Pointwise)
        offsets, divisor = (ratio and arguments_of(ratio.term, "div")) or (None, None)
        if divisor != dequantize.scale:
            return None
        levels.append(offsets)
    multiples, factors = [], []
    for level in levels:
        in_fp32 = isinstance(level, Value) and level.format == FLOAT32
        own = _weight_behind(flow, level) if isinstance(level, Value) and in_fp32 else None
        if own is None or own.scales is None or not _is_only_scaled(own, dequantize.blocks.grid):
            return None
        multiples.append(own.codes)
        factors.append(own.scales)
    if codes.qparams or codes.codebook is not None:
        return None
    scales, *subtracted = map(_times_factors, multiples, factors)
    zeros = subtracted[0] / scales if subtracted else None
    return Weight(codes.codes, scales, zeros, superblocks=Superblocks.of(multiples, factors))


def _is_only_scaled(weight: Weight, shape: Shape) -> bool:
    is_known = weight.codes.shape == shape and not weight.codes.is_meta
    is_plain = weight.zeros is None and weight.codebook is None and not weight.rounding
    return is_known and is_plain and not weight.codes.is_floating_point()


def _times_factors(multiples: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    for dimension, size in enumerate(multiples.shape):
        factors = factors.repeat_interleave(size // factors.shape[dimension], dimension)
    return multiples * factors.float()


def _as_grid(qparam: QParam, grid: Shape) -> torch.Tensor | None:
    tensor = qparam.as_tensor() if isinstance(qparam, Value) else torch.tensor(qparam)
    if tensor is None:
        return None
    shape = [1] * len(grid) if tensor.numel() == 1 else [upper_bound(size) for size in grid]
    return tensor.reshape(shape)


def _looked_up(decode: DecodeCodebook) -> Weight | None:
    codes, codebook = decode.source.as_tensor(), decode.codebook.as_tensor()
    if codes is None or codebook is None or decode.entries > 256:
        return None
    # A code outside its codebook is left to the decoding kernel, which reports it.
    low, high = (0, 0) if codes.is_meta else integer_range(codes)
    return Weight(codes, codebook=codebook[..., 0]) if 0 <= low <= high < decode.entries else None


def _computed(flow: Dataflow, term: Term) -> Weight | None:
    """Casts, and `(codes - zero) * scale` written out."""
    if isinstance(term, Value):
        return _weight_behind(flow, term)
    if not isinstance(term, Call):
        return None
    inner = _computed(flow, term.arguments[0])
    if inner is None or term.function == "to_float":
        return inner
    table = constant_of(term.arguments[-1], inner.codes.dim())
    if table is None or inner.scales is not None or inner.rounding:
        return None
    if term.function == "sub" and inner.zeros is None and inner.codebook is None:
        return replace(inner, zeros=table)
    return replace(inner, scales=table) if term.function == "mul" else None
