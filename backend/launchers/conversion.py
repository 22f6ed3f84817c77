"""Quantize and dequantize, for any grid of blocks."""

from dataclasses import dataclass, field
from typing import TypeAlias

import torch

from vkq.backend.builder import PlanBuilder
from vkq.backend.dispatch import Argument
from vkq.backend.formats import FLOAT32, INT32, float_bits
from vkq.backend.launchers.blocks import Blocks, walk_blocks
from vkq.backend.launchers.rearrange import dense, in_order
from vkq.backend.refusal import Unsupported
from vkq.backend.sizes import equal
from vkq.backend.values import Value, compact, constant, empty

# A number, one element, or one element per block in row-major order.
Parameter: TypeAlias = Value | int | float

_LITERAL, _SHARED, _PER_BLOCK = range(3)
# Never read: the kernels declare a binding for each parameter, literal or not.
_PLACEHOLDER = constant(torch.zeros(1))


def _simplify(parameter: Parameter) -> Parameter:
    """A constant whose elements are all equal becomes a number."""
    known = parameter.known() if isinstance(parameter, Value) else None
    if known is None or known.numel() == 0:
        return parameter
    values = known.float() if known.is_floating_point() else known.long()
    first = values.flatten()[0].item()
    return first if abs(first) < 1 << 31 and bool((values == first).all()) else parameter


def _may_be_extreme(scale: Parameter) -> bool:
    known = scale.known() if isinstance(scale, Value) else torch.tensor(scale)
    if known is None:
        return True
    magnitudes = known.float().abs()
    return bool(((magnitudes > 0) & (magnitudes < 2.0**-99) | (magnitudes > 2.0**99)).any())


def _check_count(plan: PlanBuilder, parameter: Parameter, blocks: Blocks, noun: str) -> None:
    if isinstance(parameter, Value) and parameter.count != 1:
        message = f"there are {{}} {noun}s for {{}} blocks"
        plan.require(equal(parameter.count, blocks.count), message, parameter.count, blocks.count)


@dataclass
class _Operands:
    arguments: dict[str, Argument] = field(default_factory=dict)
    per_block: dict[str, Value] = field(default_factory=dict)

    def add(self, plan: PlanBuilder, name: str, parameter: Parameter) -> None:
        literal = 0
        if isinstance(parameter, Value):
            table = compact(in_order(plan, parameter))
            source, stored = _SHARED if table.count == 1 else _PER_BLOCK, table.format
            (self.arguments if source == _SHARED else self.per_block)[f"{name}s"] = table
        else:
            source, self.arguments[f"{name}s"] = _LITERAL, _PLACEHOLDER
            if isinstance(parameter, int) and -(1 << 31) <= parameter < 1 << 31:
                stored, literal = INT32, parameter
            else:
                stored, literal = FLOAT32, float_bits(parameter)
        self.arguments[f"{name}_literal"] = literal
        self.arguments[f"{name.upper()}_SOURCE"] = source
        self.arguments[f"{name.upper()}_FORMAT"] = stored


def _convert(
    plan: PlanBuilder,
    kernel: str,
    source: Value,
    dtype: torch.dtype,
    blocks: Blocks,
    scale: Parameter,
    zero_point: Parameter,
    arguments: dict[str, Argument],
) -> Value:
    source, order = dense(plan, source)
    source = compact(source)
    target = empty(source.shape, dtype, order)
    operands = _Operands(arguments)
    operands.add(plan, "scale", scale)
    operands.add(plan, "zero", zero_point)
    if not operands.per_block:
        blocks = Blocks.across(source.shape)
    walk_blocks(
        plan,
        kernel,
        blocks.index_map(order),
        count=source.count,
        per_element={"source": source, "target": target},
        per_block=operands.per_block,
        arguments={
            **operands.arguments,
            "SOURCE_FORMAT": source.format,
            "TARGET_FORMAT": target.format,
            "EXTREME_SCALES": _may_be_extreme(scale),
        },
    )
    return target


def _inverse(scale: Parameter) -> Parameter | None:
    """The reciprocal of a scale that export knows. A number is inverted in fp64, as eager does."""
    if not isinstance(scale, Value):
        return torch.tensor(scale, dtype=torch.float64).reciprocal().item()
    known = scale.known()
    return None if known is None else constant(known.float().reciprocal())


def quantize(
    plan: PlanBuilder,
    x: Value,
    scale: Parameter,
    zero_point: Parameter,
    blocks: Blocks,
    bounds: tuple[Value, Value] | tuple[int, int],
    dtype: torch.dtype,
    *,
    zero_before_rounding: bool = False,
) -> Value:
    _check_count(plan, scale, blocks, "scale")
    _check_count(plan, zero_point, blocks, "zero point")
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    lowest, highest = int(limits.min), int(limits.max)
    inverse = _inverse(scale)
    kernel = "quantize"
    arguments: dict[str, Argument] = {
        "SCALE_IS_INVERTED": inverse is not None,
        "ZERO_BEFORE_ROUNDING": zero_before_rounding,
    }
    outside = f"quant_min and quant_max must lie within the range of {dtype}"
    low, high = bounds
    if isinstance(low, Value) and isinstance(high, Value):
        kernel = "quantize_bounded"
        for name, bound in [("lowest", low), ("highest", high)]:
            _check_count(plan, bound, Blocks((), ()), "bound")
            arguments |= {name: in_order(plan, bound), f"{name.upper()}_FORMAT": bound.format}
        arguments |= {"bounds_fault": plan.fault(outside)}
        low, high = lowest, highest
    elif not all(isinstance(bound, int) and lowest <= bound <= highest for bound in bounds):
        raise Unsupported(outside)
    arguments |= {"quant_min": low, "quant_max": high}
    scale = _simplify(scale if inverse is None else inverse)
    return _convert(plan, kernel, x, dtype, blocks, scale, _simplify(zero_point), arguments)


def dequantize(
    plan: PlanBuilder,
    codes: Value,
    scale: Parameter,
    zero_point: Parameter,
    blocks: Blocks,
    dtype: torch.dtype,
    *,
    subtract_integers: bool = False,
) -> Value:
    """Without `subtract_integers`, codes and zero points are each rounded to fp32 first."""
    if not dtype.is_floating_point or dtype.itemsize == 1:
        raise Unsupported(f"dequantizing to {dtype} is not supported")
    _check_count(plan, scale, blocks, "scale")
    _check_count(plan, zero_point, blocks, "zero point")
    zero_point = _simplify(zero_point)
    if isinstance(zero_point, Value):
        zero_point = compact(zero_point)
        integer, wide = zero_point.format.is_integer, zero_point.format.bits > 16
    else:
        integer, wide = isinstance(zero_point, int), abs(zero_point) > 1 << 16
    # Up to 16 bits, floats subtract exactly and cost less.
    exact = integer and codes.format.is_integer and (wide or codes.format.bits > 16)
    arguments: dict[str, Argument] = {"SUBTRACT_INTEGERS": subtract_integers and exact}
    return _convert(
        plan, "dequantize", codes, dtype, blocks, _simplify(scale), zero_point, arguments
    )
