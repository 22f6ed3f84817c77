"""Scales and zero points as kernel arguments. See qparams.glsl."""

from typing import TypeAlias

import torch

from vkq.backend.codegen.binding import UNUSED
from vkq.backend.codegen.dispatch import Argument
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.formats import FLOAT32, INT32, float_bits
from vkq.backend.ir.sizes import Size, equal
from vkq.backend.ir.values import Value, compact
from vkq.backend.operations.pointwise import in_order

# A number, one element, or one element per block in row-major order.
Parameter: TypeAlias = Value | int | float

_LITERAL, _SHARED, _PER_BLOCK = range(3)


def simplify(parameter: Parameter) -> Parameter:
    """A constant whose elements are all equal becomes a number."""
    known = parameter.known() if isinstance(parameter, Value) else None
    if known is None or known.numel() == 0:
        return parameter
    values = known.float() if known.is_floating_point() else known.long()
    first = values.flatten()[0].item()
    return first if abs(first) < 1 << 31 and bool((values == first).all()) else parameter


def may_be_extreme(scale: Parameter) -> bool:
    """Whether a product with the scale may meet subnormals."""
    known = scale.known() if isinstance(scale, Value) else torch.tensor(scale)
    if known is None:
        return True
    magnitudes = known.float().abs()
    return bool(((magnitudes > 0) & (magnitudes < 2.0**-99) | (magnitudes > 2.0**99)).any())


def holds_wide_integers(parameter: Parameter) -> bool:
    if isinstance(parameter, Value):
        return parameter.format == INT32 and compact(parameter).format == INT32
    return isinstance(parameter, int) and abs(parameter) > 1 << 16


def is_integer(parameter: Parameter) -> bool:
    return (
        parameter.format.is_integer if isinstance(parameter, Value) else isinstance(parameter, int)
    )


def check_count(plan: PlanBuilder, parameter: Parameter, blocks: Size, noun: str) -> None:
    if isinstance(parameter, Value) and parameter.count != 1:
        message = f"there are {{}} {noun}s for {{}} blocks"
        plan.require(equal(parameter.count, blocks), message, parameter.count, blocks)


def parameter_arguments(
    plan: PlanBuilder, name: str, parameter: Parameter
) -> tuple[Value | None, dict[str, Argument]]:
    """The table, if there is one element per block; the caller binds it."""
    table, literal = UNUSED, 0
    if isinstance(parameter, Value):
        table = compact(in_order(plan, parameter))
        source, stored = _SHARED if table.count == 1 else _PER_BLOCK, table.format
    elif isinstance(parameter, int) and -(1 << 31) <= parameter < 1 << 31:
        source, stored, literal = _LITERAL, INT32, parameter
    else:
        source, stored, literal = _LITERAL, FLOAT32, float_bits(parameter)
    return table if source == _PER_BLOCK else None, {
        f"{name}s": table,
        f"{name}_literal": literal,
        f"{name.upper()}_SOURCE": source,
        f"{name.upper()}_FORMAT": stored,
    }
