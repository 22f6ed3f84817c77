"""Reads and writes at positions that tensors or sizes give."""

from collections.abc import Sequence

import torch

from vkq.backend.codegen.binding import is_large
from vkq.backend.frontend.lowerings.broadcast import broadcast_to, common_shape
from vkq.backend.frontend.lowerings.formulas import Operand, apply, term_of
from vkq.backend.frontend.lowerings.shapes import checked_position, slice_range
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir import views
from vkq.backend.ir.formats import FLOAT32, format_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, at_most, equal
from vkq.backend.ir.terms import COORDINATES, Literal, Term, call
from vkq.backend.ir.values import Value, dense_strides, empty, writable_format
from vkq.backend.operations.assembly import Gather, Index, Scatter, checked_index
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.lookup import check_indices


def _gather(graph: Graph, source: Value, index: Index) -> Value:
    stored = writable_format(source)
    return graph.compute(Gather(source, index), empty(source.shape, source.dtype, stored=stored))


def _bindable(graph: Graph, x: Value) -> Value:
    return in_order(graph, x) if is_large(x) else x


def _along(graph: Graph, x: Value, dimension: int, positions: Value) -> tuple[Value, Index]:
    """The view and the index that put `positions` in the place of one dimension's coordinate."""
    check_indices(positions)
    x = x if x.rank else views.unsqueeze(x, 0)
    limit, stride = x.axes[dimension]
    strides = [0 if d == dimension % x.rank else s for d, s in enumerate(x.strides)]
    for own, size, other in zip(positions.shape, x.shape, strides, strict=False):
        if other != 0:
            graph.require(
                at_most(own, size), "an index of size {} is larger than its tensor's {}", own, size
            )
    index = Index(positions, limit, stride, False, graph.origin.name)
    return x.view(positions.shape, strides[: positions.rank]), index


@lowers("aten.gather")
def gather(graph: Graph, x: Value, dimension: int, positions: Value, *_: object) -> Value:
    return _gather(graph, *_along(graph, _bindable(graph, x), dimension, positions))


@lowers("aten.index_select")
def index_select(graph: Graph, x: Value, dimension: int, positions: Value) -> Value:
    own = [d == dimension % x.rank for d in range(x.rank)]
    shape = [positions.count if chosen else size for chosen, size in zip(own, x.shape, strict=True)]
    strides = [sum(positions.strides, 0) if chosen else 0 for chosen in own]
    return gather(graph, x, dimension, positions.view(shape, strides))


def _advanced(graph: Graph, x: Value, indices: Sequence[Value | None]) -> tuple[Value, Index]:
    """NumPy's advanced indexing, as a view and one index."""
    given = {d: each for d, each in enumerate(indices) if each is not None}
    if any(each.dtype == torch.bool for each in given.values()):
        raise Unsupported("a bool mask picks a varying number of elements: use torch.where")
    check_indices(*given.values())
    if not 0 < len(given) <= 5:
        raise Unsupported("one to five index tensors are supported")
    if len(given) == 1:
        ((d, positions),) = given.items()
        (limit, stride), wraps = x.axes[d], True
    else:
        limit, stride = sum(((x.shape[d] - 1) * x.strides[d] for d in given), 1), 1
        axes, wraps = [x.axes[d] for d in given], False
        positions = apply(
            graph,
            lambda *p: _offset(p, axes, graph.origin.name),
            *given.values(),
            compute=torch.int32,
            result=torch.int32,
        )
    inner = common_shape(list(given.values()))
    others = [axis for d, axis in enumerate(x.axes) if d not in given]
    place = min(given) if max(given) - min(given) < len(given) else 0
    shape, strides = (
        zip(*others[:place], *((size, 0) for size in inner), *others[place:], strict=True)
        if others or inner
        else ((), ())
    )
    own = [
        *[0] * place,
        *broadcast_to(graph, positions, inner).strides,
        *[0] * (len(others) - place),
    ]
    return x.view(shape, strides), Index(
        positions.view(shape, own), limit, stride, wraps, graph.origin.name
    )


def _offset(positions: Sequence[Term], axes: Sequence[tuple[Size, Size]], node: str) -> Term:
    total: Term = Literal(0)
    for position, (size, stride) in zip(positions, axes, strict=True):
        own = checked_index(position, size, wraps=True, node=node)
        total = call("int_add", total, call("int_mul", own, Literal(stride)))
    return total


@lowers("aten.index.Tensor")
def index(graph: Graph, x: Value, indices: Sequence[Value | None]) -> Value:
    return _gather(graph, *_advanced(graph, _bindable(graph, x), indices))


def places_in(base: Value) -> Value:
    """Where a scatter's result keeps each element."""
    return Value(COORDINATES, torch.int64, base.shape, dense_strides(base.shape, base.dim_order))


def scatter_into(
    graph: Graph, base: Value, places: Value, values: Operand, index: Index | None = None
) -> Value:
    while isinstance(values, Value) and values.rank > places.rank:
        values = views.select(values, 0, 0)  # PyTorch drops leading dimensions of 1
    operation = Scatter(term_of(graph, values, places.shape, base.dtype), base, places, index)
    stored = base.format if base.format == FLOAT32 else format_of(base.dtype)
    return graph.compute(operation, empty(base.shape, base.dtype, base.dim_order, stored))


@lowers("aten.index_put")
def index_put(
    graph: Graph, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    if accumulate:
        raise Unsupported("it can accumulate only at integer indices, or under one bool mask")
    places, moved = _advanced(graph, places_in(x), indices)
    return scatter_into(graph, x, places, values, moved)


@lowers("aten.scatter.src", "aten.scatter.value")
def scatter(graph: Graph, x: Value, dimension: int, positions: Value, values: Operand) -> Value:
    places, moved = _along(graph, places_in(x), dimension, positions)
    if isinstance(values, Value):
        values = values.view(positions.shape, values.strides)
    return scatter_into(graph, x, places, values, moved)


@lowers("aten.slice_scatter")
def slice_scatter(
    graph: Graph,
    x: Value,
    values: Value,
    dimension: int,
    start: Size | None,
    end: Size | None,
    step: int,
) -> Value:
    first, count = slice_range(x.shape[dimension], start, end, step)
    graph.require(
        equal(count, values.shape[dimension]),
        "a slice of {} cannot take {}",
        count,
        values.shape[dimension],
    )
    places = views.narrow(places_in(x), dimension, first, values.shape[dimension], step)
    return scatter_into(graph, x, places, values)


@lowers("aten.select_scatter")
def select_scatter(graph: Graph, x: Value, values: Value, dimension: int, position: Size) -> Value:
    own = checked_position(graph, position, x.shape[dimension])
    return scatter_into(graph, x, views.select(places_in(x), dimension, own), values)
