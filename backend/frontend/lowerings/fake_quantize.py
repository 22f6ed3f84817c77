"""The operators that quantization-aware training leaves: a quantize, and then its dequantize."""

from functools import partial

import torch

from vkq.backend.frontend.lowerings.arithmetic import clamp, compare, where
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.formulas import apply_float
from vkq.backend.frontend.lowerings.quantized_decomposed import channels
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.terms import call
from vkq.backend.ir.values import Value, constant
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import Rounding, dequantize, dtype_bounds, quantize

_CODE_DTYPES = (torch.int8, torch.uint8, torch.int16, torch.int32)


def _round_trip(
    graph: Graph, x: Value, scale: Value, zero: Value, axis: int | None, low: int, high: int
) -> Value:
    blocks = Blocks.across(x.shape) if axis is None else channels(x, axis)
    fitting = (d for d in _CODE_DTYPES if dtype_bounds(d)[0] <= low <= high <= dtype_bounds(d)[1])
    dtype = next(fitting, torch.int32)
    # Only a channel's zero point may lie between two codes.
    is_fractional = zero.dtype.is_floating_point and axis is not None
    if zero.dtype.is_floating_point and not is_fractional:
        zero = _as_integers(graph, zero)

    values, scales, zeros = x.known(), scale.known(), zero.known()
    if values is None or scales is None or zeros is None or not values.isfinite().all():
        rounding = Rounding.ZERO_BEFORE if is_fractional else Rounding.ZERO_AFTER
        scaled = _reciprocal_in_fp32(scale)
        codes = quantize(graph, x, scaled, zero, blocks, (low, high), dtype, rounding)
    else:  # a weight, of which the file gets only the codes
        grid = [-1 if axis is not None and d == axis % x.rank else 1 for d in range(x.rank)]
        steps, zeros = values.float() * (1 / scales.float()).reshape(grid), zeros.reshape(grid)
        levels = (steps + zeros).round() if is_fractional else steps.round() + zeros
        codes = constant(levels.clamp(low, high).to(dtype))
    return dequantize(graph, codes, scale, zero, blocks, x.dtype)


def _reciprocal_in_fp32(scale: Value) -> Value | float:
    """A quantize inverts a single scale in fp64, so it gets one whose inverse is fp32's."""
    known = scale.known()
    if known is None or known.unique().numel() != 1:
        return scale
    return 1 / float(1 / known.flatten()[0].float())


def _as_integers(graph: Graph, floats: Value) -> Value:
    known = floats.known()
    return cast(graph, floats, torch.int32) if known is None else constant(known.int())


@lowers("aten.fake_quantize_per_tensor_affine_cachemask")
def per_tensor(
    graph: Graph, x: Value, scale: float, zero: int, low: int, high: int
) -> tuple[Value, None]:
    """The second result serves the gradient."""
    if not isinstance(scale, int | float) or not isinstance(zero, int) or scale == 0:
        raise Unsupported("the scale and the zero point must be constant, and the scale not zero")
    tables = constant(torch.tensor(float(scale))), constant(torch.tensor(zero, dtype=torch.int32))
    return _round_trip(graph, x, *tables, None, low, high), None


@lowers("aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def per_tensor_if_enabled(
    graph: Graph, x: Value, scale: Value, zero: Value, enabled: Value, low: int, high: int
) -> tuple[Value, None]:
    rounded, known = _round_trip(graph, x, scale, zero, None, low, high), enabled.known()
    if known is not None:
        return rounded if known.item() else x, None
    return where(graph, compare("ne", graph, enabled.view([], []), 0), rounded, x), None


@lowers("aten.fake_quantize_per_channel_affine_cachemask")
def per_channel(
    graph: Graph, x: Value, scales: Value, zeros: Value, axis: int, low: int, high: int
) -> tuple[Value, None]:
    return _round_trip(graph, x, scales, zeros, axis, low, high), None


def _learnt_zero(graph: Graph, zero: Value, low: int, high: int) -> Value:
    if (known := zero.known()) is not None:
        return constant(known.round().clamp(low, high).int())
    whole = clamp(graph, apply_float(graph, partial(call, "round"), zero), low, high)
    return cast(graph, whole, torch.int32)


@lowers("aten._fake_quantize_learnable_per_tensor_affine", keep_whole=True)
def learnt_per_tensor(
    graph: Graph, x: Value, scale: Value, zero: Value, low: int, high: int, *_: object
) -> Value:
    return _round_trip(graph, x, scale, _learnt_zero(graph, zero, low, high), None, low, high)


@lowers("aten._fake_quantize_learnable_per_channel_affine", keep_whole=True)
def learnt_per_channel(
    graph: Graph, x: Value, scales: Value, zeros: Value, axis: int, low: int, high: int, *_: object
) -> Value:
    return _round_trip(graph, x, scales, _learnt_zero(graph, zeros, low, high), axis, low, high)
