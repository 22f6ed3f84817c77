"""quantized_decomposed's conversions. docs/reference/operators.md has the formulas."""

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_blocks
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, minimum
from vkq.backend.ir.values import Value
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.choose import Formula, Rule, choose_qparams
from vkq.backend.operations.conversion import Rounding, dequantize, quantize
from vkq.backend.operations.qparams import QParam

_QD = "quantized_decomposed."
_PER_TENSOR_FORMS = ["", ".tensor", ".tensor2"]


def _literal_or_tensor(parameter: QParam | Expression) -> QParam:
    if isinstance(parameter, Expression):
        raise Unsupported("a symbolic scale or zero point must be passed as a tensor")
    return parameter


@lowers(*(f"{_QD}quantize_per_tensor{form}" for form in _PER_TENSOR_FORMS))
def quantize_per_tensor(
    graph: Graph,
    x: Value,
    scale: QParam,
    zero_point: QParam,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
) -> Value:
    if scale == 0:
        raise Unsupported("the scale is zero")
    scale, zero_point = map(_literal_or_tensor, [scale, zero_point])
    blocks = Blocks.across(x.shape)
    return quantize(graph, x, scale, zero_point, blocks, (quant_min, quant_max), dtype)


@lowers(*(f"{_QD}dequantize_per_tensor{form}" for form in _PER_TENSOR_FORMS))
def dequantize_per_tensor(
    graph: Graph,
    codes: Value,
    scale: QParam,
    zero_point: QParam,
    _min: object,
    _max: object,
    _dtype: torch.dtype,
    out_dtype: torch.dtype | None,
) -> Value:
    scale, zero_point = map(_literal_or_tensor, [scale, zero_point])
    blocks = Blocks.across(codes.shape)
    return dequantize(graph, codes, scale, zero_point, blocks, out_dtype or torch.float32)


def channels(x: Value, axis: int) -> Blocks:
    """Returns a block for each index of the axis."""
    if not -x.rank <= axis < x.rank:
        raise Unsupported(f"a tensor of rank {x.rank} has no axis {axis}")
    return Blocks.across(x.shape, [axis % x.rank])


@lowers(_QD + "quantize_per_channel")
def quantize_per_channel(
    graph: Graph,
    x: Value,
    scales: Value,
    zero_points: Value,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
) -> Value:
    return quantize(graph, x, scales, zero_points, channels(x, axis), (quant_min, quant_max), dtype)


@lowers(_QD + "dequantize_per_channel")
def dequantize_per_channel(
    graph: Graph,
    codes: Value,
    scales: Value,
    zero_points: Value | None,
    axis: int,
    _min: int,
    _max: int,
    _dtype: torch.dtype,
    out_dtype: torch.dtype | None,
) -> Value:
    blocks, dtype = channels(codes, axis), out_dtype or torch.float32
    return dequantize(graph, codes, scales, zero_points or 0, blocks, dtype, subtract_integers=True)


@lowers(_QD + "quantize_per_token")
def quantize_per_token(
    graph: Graph,
    x: Value,
    scales: Value,
    zero_points: Value,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
) -> Value:
    blocks, (scales, zero_points) = broadcast_blocks(graph, x, scales, zero_points)
    bounds = quant_min, quant_max
    return quantize(graph, x, scales, zero_points, blocks, bounds, dtype, Rounding.ZERO_BEFORE)


@lowers(_QD + "dequantize_per_token")
def dequantize_per_token(
    graph: Graph,
    codes: Value,
    scales: Value,
    zero_points: Value,
    _min: int,
    _max: int,
    _dtype: torch.dtype,
    out_dtype: torch.dtype,
) -> Value:
    blocks, (scales, zero_points) = broadcast_blocks(graph, codes, scales, zero_points)
    return dequantize(graph, codes, scales, zero_points, blocks, out_dtype, subtract_integers=True)


def _groups(graph: Graph, x: Value, scales: Value, group_size: int) -> Blocks:
    if x.rank != 2 or group_size < 2:
        raise Unsupported("groups need a 2-D tensor and a group size above 1")
    one_per_row = scales.shape[-1:] == (1,)
    return Blocks.of_size(
        graph, x.shape, [1, minimum(group_size, x.shape[1]) if one_per_row else group_size]
    )


@lowers(_QD + "quantize_per_channel_group")
def quantize_per_channel_group(
    graph: Graph,
    x: Value,
    scales: Value,
    zero_points: Value,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
    group_size: int,
) -> Value:
    blocks, bounds = _groups(graph, x, scales, group_size), (quant_min, quant_max)
    return quantize(graph, x, scales, zero_points, blocks, bounds, dtype, Rounding.ZERO_BEFORE)


@lowers(_QD + "dequantize_per_channel_group")
def dequantize_per_channel_group(
    graph: Graph,
    codes: Value,
    scales: Value,
    zero_points: Value | None,
    _min: int,
    _max: int,
    _dtype: torch.dtype,
    group_size: int,
    dtype: torch.dtype,
) -> Value:
    blocks = _groups(graph, codes, scales, group_size)
    return dequantize(graph, codes, scales, zero_points or 0, blocks, dtype, subtract_integers=True)


def _choose_per_tensor(graph: Graph, x: Value, rule: Rule) -> tuple[Value, ...]:
    if not -(1 << 31) <= rule.quant_min <= 0 <= rule.quant_max < 1 << 31 or rule.intervals == 0:
        raise Unsupported("the range from quant_min to quant_max must hold 0 and fit in int32")
    results = choose_qparams(graph, x, Blocks.across(x.shape), rule)
    return tuple(result.view([1], [1]) for result in results)


@lowers(_QD + "choose_qparams.tensor")
def choose_asymmetric(
    graph: Graph, x: Value, quant_min: int, quant_max: int, eps: float, _dtype: torch.dtype
) -> tuple[Value, ...]:
    rule = Rule(Formula.ASYMMETRIC, quant_max - quant_min, eps, quant_min, quant_max)
    return _choose_per_tensor(graph, x, rule)


@lowers(_QD + "choose_qparams_symmetric.tensor")
def choose_symmetric(
    graph: Graph, x: Value, quant_min: int, quant_max: int, eps: float, dtype: torch.dtype
) -> tuple[Value, ...]:
    zero = 128 if dtype == torch.uint8 else 0
    rule = Rule(Formula.SYMMETRIC, (quant_max - quant_min) / 2, eps, quant_min, quant_max, zero)
    return _choose_per_tensor(graph, x, rule)


def _choose_per_token(graph: Graph, x: Value, rule: Rule) -> tuple[Value, ...]:
    x = x if x.rank > 0 else x.view([1], [1])
    return choose_qparams(graph, x, Blocks.across(x.shape, range(x.rank - 1)), rule)


@lowers(_QD + "choose_qparams_per_token")
def choose_per_token(graph: Graph, x: Value, dtype: torch.dtype) -> tuple[Value, ...]:
    if dtype != torch.int8:
        raise Unsupported(f"PyTorch defines it for torch.int8 only, not {dtype}")
    return _choose_per_token(graph, x, Rule(Formula.MAGNITUDE, intervals=127, eps=1e-5))


@lowers(_QD + "choose_qparams_per_token_asymmetric")
def choose_per_token_asymmetric(graph: Graph, x: Value, _dtype: torch.dtype) -> tuple[Value, ...]:
    return _choose_per_token(graph, x, Rule(Formula.TOKEN_ASYMMETRIC, 255, 2.0**-23, -128, 127))
