"""Changes of dtype and of dim order."""

import math
from dataclasses import replace

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import FLOAT32, format_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.terms import Term, call
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order
from vkq.backend.operations.conversion import dtype_bounds
from vkq.backend.operations.layouts import materialize
from vkq.backend.operations.pointwise import Pointwise


def converted(term: Term, source: torch.dtype, target: torch.dtype) -> Term:
    """Leaves rounding and wrapping to a narrow format undone."""
    if target == torch.bool and source != torch.bool:
        is_zero = call("eq", term, 0.0) if source.is_floating_point else call("int_eq", term, 0)
        return call("xor", is_zero, 1)
    if source.is_floating_point == target.is_floating_point:
        return term
    if target == torch.int64:
        # Eager leaves infinity and NaN undefined, and models compute them only to discard them.
        finite = call("where", call("lt", call("abs", term), math.inf), term, 0.0)
        return call("require", call("to_int", finite), call("lt", call("abs", finite), 2.0**31))
    return call("to_float" if target.is_floating_point else "to_int", term)


def keeps_every_value(source: torch.dtype, target: torch.dtype) -> bool:
    if source.is_floating_point or target.is_floating_point:
        return source.is_floating_point and format_of(target) == FLOAT32
    if torch.bool in (source, target):
        return source == torch.bool
    (low, high), (lowest, highest) = dtype_bounds(source), dtype_bounds(target)
    return target.itemsize >= 4 or lowest <= low <= high <= highest


def rounded(graph: Graph, x: Value) -> Value:
    """Returns a half-precision result as eager holds it, and any other value as it is."""
    return materialize(graph, x, memory_order(x)) if x.is_unrounded else x


def cast(graph: Graph, x: Value, dtype: torch.dtype) -> Value:
    """Converts x. Widening takes no task, since kernels read any format."""
    x = x if x.dtype == dtype else rounded(graph, x)
    if x.dtype == dtype or keeps_every_value(x.dtype, dtype):
        return replace(x, dtype=dtype)
    result = empty(x.shape, dtype, memory_order(x))
    return graph.compute(Pointwise(converted(x, x.dtype, dtype)), result)


@lowers("aten._to_copy", "dim_order_ops._to_dim_order_copy")
def to_copy(graph: Graph, x: Value, dtype: torch.dtype | None, *_: object) -> Value:
    """A new dim order matters only where the result leaves the delegate."""
    return cast(graph, x, dtype or x.dtype)


@lowers("aten.view_copy.dtype")
def reinterpret(graph: Graph, x: Value, dtype: torch.dtype) -> Value:
    """A formula's words are the bits of an fp32 or an int32, whichever they are taken for."""
    if dtype == x.dtype:
        return x
    if {x.dtype, dtype} != {torch.float32, torch.int32}:
        raise Unsupported("only the bits of a float32 and of an int32 can be taken for each other")
    return graph.compute(Pointwise(call("or", x, 0)), empty(x.shape, dtype, memory_order(x)))


@lowers("aten.copy")
def copy_into(graph: Graph, target: Value, source: Value, *_: object) -> Value:
    return broadcast_to(graph, cast(graph, source, target.dtype), target.shape)
