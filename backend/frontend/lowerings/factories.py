"""Tensors that are made from numbers."""

import math
from collections.abc import Sequence

import torch

from vkq.backend.frontend.lowerings.casts import converted
from vkq.backend.frontend.lowerings.formulas import (
    Operand,
    apply,
    operand_dtype,
    promote,
    require_int32,
    result_like,
)
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import INT32_MAX, INT32_MIN
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.reals import Real
from vkq.backend.ir.refusal import TooWide, Unsupported
from vkq.backend.ir.sizes import Expression, Size, at_most, ceil_div, maximum
from vkq.backend.ir.terms import call, coordinate
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import expand
from vkq.backend.operations.pointwise import Pointwise


@lowers("aten.full")
def full(
    graph: Graph, shape: Sequence[Size], fill: Operand, dtype: torch.dtype | None, *_: object
) -> Value:
    dtype = dtype or operand_dtype(fill)
    if isinstance(fill, Value | Expression | Real):
        return expand(apply(graph, lambda term: term, fill, compute=dtype, result=dtype), shape)
    if dtype == torch.int64 and not INT32_MIN <= fill <= INT32_MAX:
        raise TooWide(f"the number {fill}")
    return expand(constant(torch.tensor(fill, dtype=torch.float64).to(dtype)), shape)


@lowers("aten.full_like")
def full_like(
    graph: Graph, x: Value, fill: Operand, dtype: torch.dtype | None, *_: object
) -> Value:
    return full(graph, x.shape, fill, dtype or x.dtype)


@lowers("aten.scalar_tensor")
def scalar_tensor(graph: Graph, fill: Operand, dtype: torch.dtype | None, *_: object) -> Value:
    return full(graph, (), fill, dtype or torch.float32)


@lowers("aten.empty.memory_format", "dim_order_ops._empty_dim_order")
def empty(graph: Graph, shape: Sequence[Size], dtype: torch.dtype | None, *_: object) -> Value:
    return full(graph, shape, 0, dtype or torch.float32)


@lowers("aten.arange.start_step")
def arange(
    graph: Graph,
    start: Size | float,
    end: Size | float,
    step: Size | float,
    dtype: torch.dtype | None,
    *_: object,
) -> Value:
    dtype = dtype or promote(start, end, step)
    if isinstance(start, float) or isinstance(end, float) or isinstance(step, float):
        if any(isinstance(each, Expression) for each in (start, end, step)):
            raise Unsupported("a range of dynamic length needs integer bounds and an integer step")
        shape: tuple[Size, ...] = (max(math.ceil((end - start) / step), 0),)  # type: ignore[operator]
        offsets = call("mul", call("to_float", coordinate(shape, 0)), float(step))  # type: ignore[arg-type]
        term = converted(call("add", offsets, float(start)), torch.float32, dtype)  # type: ignore[arg-type]
    else:
        if isinstance(step, int) and step < 0:
            length, stride = start - end, 0 - step
        else:
            graph.require(at_most(1, step), "the step of a range is {}", step)
            length, stride = end - start, step  # type: ignore[assignment]
        shape = graph.settle([ceil_div(maximum(length, 0), stride)])
        if shape[0] != 0:
            require_int32(graph, start)
            require_int32(graph, start + maximum(shape[0] - 1, 0) * step)
        term = converted(coordinate(shape, 0, start, step), torch.int32, dtype)
    return graph.compute(Pointwise(term), result_like(shape, dtype))
