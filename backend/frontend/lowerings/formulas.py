"""Builds elementwise operations with PyTorch's broadcasting and type promotion."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to, common_shape
from vkq.backend.frontend.lowerings.casts import converted, keeps_every_value
from vkq.backend.ir.formats import FLOAT32, INT32_MAX, INT32_MIN, format_of, within_float32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.reals import Real, float32_word
from vkq.backend.ir.refusal import TooWide
from vkq.backend.ir.sizes import Expression, Shape, Size, at_most, describe_size
from vkq.backend.ir.terms import Literal, Term, as_stored, literal
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order, unbroadcast
from vkq.backend.operations.conversion import dtype_bounds
from vkq.backend.operations.pointwise import Pointwise

Operand: TypeAlias = Value | Expression | Real | int | float


def promote(*operands: Operand) -> torch.dtype:
    """Tensors with dimensions count first, then those without, then numbers."""

    def category(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(dtype != torch.bool)

    result = None
    for tier in range(3):
        dtypes = [operand_dtype(each) for each in operands if _tier(each) == tier]
        if dtypes and (result is None or max(map(category, dtypes)) > category(result)):
            result = dtypes[0]
            for dtype in dtypes[1:]:
                result = dtype if dtype == result else torch.promote_types(result, dtype)
    assert result is not None
    return result


def promote_to_float(*operands: Operand) -> torch.dtype:
    dtype = promote(*operands)
    return dtype if dtype.is_floating_point else torch.float32


def _tier(operand: Operand) -> int:
    return int(operand.rank == 0) if isinstance(operand, Value) else 2


def operand_dtype(operand: Operand) -> torch.dtype:
    if isinstance(operand, Value):
        return operand.dtype
    if isinstance(operand, bool):
        return torch.bool
    return torch.float32 if isinstance(operand, float | Real) else torch.int64


def term_of(graph: Graph, operand: Operand, shape: Shape, dtype: torch.dtype) -> Term:
    """The operand, broadcast to the shape and converted to the dtype.

    Eager converts before it computes, so beside a uint8 tensor, -1 is 255.
    """
    if isinstance(operand, Value):
        operand = broadcast_to(graph, operand, shape)
        known = unbroadcast(operand).known()
        if known is None or known.numel() != 1:
            needs_rounding = operand.is_unrounded and operand.dtype != dtype
            term = as_stored(operand, format_of(operand.dtype)) if needs_rounding else operand
            return _wrapped(converted(term, operand.dtype, dtype), operand.dtype, dtype)
        operand = known.item()
    if isinstance(operand, Expression):
        require_int32(graph, operand)
        return _wrapped(converted(Literal(operand), torch.int64, dtype), torch.int64, dtype)
    if isinstance(operand, Real):
        as_float = Literal(float32_word(operand))
        return _wrapped(converted(as_float, torch.float32, dtype), torch.float32, dtype)
    return _number(operand, dtype)


def _wrapped(term: Term, source: torch.dtype, target: torch.dtype) -> Term:
    if target.is_floating_point or target == torch.bool or keeps_every_value(source, target):
        return term
    return as_stored(term, format_of(target))


def _number(number: float, dtype: torch.dtype) -> Literal:
    if dtype == torch.float64:
        return literal(float(within_float32(torch.tensor(number, dtype=dtype))))
    if dtype.is_floating_point:
        return literal(float(number))
    if dtype == torch.bool:
        return literal(bool(number))
    if dtype == torch.int64 and not INT32_MIN <= number <= INT32_MAX:
        raise TooWide(f"the number {number}")
    low, high = dtype_bounds(dtype)
    return literal((int(number) - low) % (high - low + 1) + low)


def require_int32(graph: Graph, size: Size) -> None:
    """Of a number that the host works out in int64, and that a kernel will get."""
    fits = at_most(INT32_MIN, size) * at_most(size, INT32_MAX)
    if fits == 0:
        raise TooWide(f"the number {describe_size(size)}")
    graph.require(fits, "the number {} does not fit in the device's int32", size)


def result_like(shape: Shape, dtype: torch.dtype, values: Sequence[Value] = ()) -> Value:
    """Laid out as the first full operand is. Half-precision results stay fp32 inside a delegate."""
    full = (v for v in values if v.shape == shape and unbroadcast(v).shape == shape)
    # A graph's input gives way to an operand whose layout a kernel chose.
    orders = sorted(map(memory_order, full), key=lambda order: order == sorted(order))
    stored = FLOAT32 if dtype.is_floating_point and dtype.itemsize > 1 else format_of(dtype)
    return empty(shape, dtype, orders[0] if orders else None, stored)


def apply(
    graph: Graph,
    build: Callable[..., Term],
    *operands: Operand,
    compute: torch.dtype | Sequence[torch.dtype],
    result: torch.dtype,
) -> Value:
    """`build` gets each operand as a term of the `compute` dtype, or of its own entry there."""
    values = [each for each in operands if isinstance(each, Value)]
    shape = common_shape(values)
    dtypes = [compute] * len(operands) if isinstance(compute, torch.dtype) else compute
    terms = [
        term_of(graph, each, shape, dtype) for each, dtype in zip(operands, dtypes, strict=True)
    ]
    return graph.compute(Pointwise(build(*terms)), result_like(shape, result, values))


def apply_float(graph: Graph, build: Callable[..., Term], *operands: Operand) -> Value:
    dtype = promote_to_float(*operands)
    return apply(graph, build, *operands, compute=dtype, result=dtype)
