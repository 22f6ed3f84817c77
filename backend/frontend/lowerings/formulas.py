"""Builds elementwise operations with PyTorch's broadcasting and type promotion."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to, common_shape
from vkq.backend.frontend.lowerings.casts import converted
from vkq.backend.ir.formats import FLOAT32, format_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import TooWide
from vkq.backend.ir.sizes import Expression, Shape
from vkq.backend.ir.terms import Literal, Term, literal
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order, unbroadcast
from vkq.backend.operations.pointwise import Pointwise

Operand: TypeAlias = Value | Expression | int | float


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
    return torch.float32 if isinstance(operand, float) else torch.int64


def term_of(graph: Graph, operand: Operand, shape: Shape, dtype: torch.dtype) -> Term:
    """The operand, broadcast to the shape, as the dtype's kind of number."""
    if isinstance(operand, Value):
        operand = broadcast_to(graph, operand, shape)
        known = unbroadcast(operand).known()
        if known is None or known.numel() != 1:
            return converted(operand, operand.dtype, dtype)
        operand = known.item()
    if isinstance(operand, Expression):
        return converted(Literal(operand), torch.int64, dtype)
    if dtype.is_floating_point:
        return literal(float(operand))
    if dtype != torch.bool and not -(1 << 31) <= operand < 1 << 31:
        raise TooWide(f"the number {operand}")
    return literal(bool(operand) if dtype == torch.bool else int(operand))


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
    return apply(graph, build, *operands, compute=torch.float32, result=promote_to_float(*operands))
