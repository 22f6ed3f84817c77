"""Scatters that reduce. They sort the values by place, since atomics would add in any order."""

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary, clamp, divide
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.formulas import result_like
from vkq.backend.frontend.lowerings.indexing import gather, places_in, scatter_into
from vkq.backend.frontend.lowerings.sorting import sorted_positions
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import at_most, equal, maximum, product
from vkq.backend.ir.terms import coordinate
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import narrow, permute, unsqueeze
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.lookup import check_indices
from vkq.backend.operations.reduce import Reduction
from vkq.backend.operations.sorting import ReduceSegments, Search

_FUNCTIONS = {
    "sum": Reduction.SUM,
    "mean": Reduction.SUM,
    "prod": Reduction.PRODUCT,
    "amax": Reduction.MAXIMUM,
    "amin": Reduction.MINIMUM,
}


@lowers("aten.scatter_reduce.two")
def scatter_reduce(
    graph: Graph,
    x: Value,
    dimension: int,
    positions: Value,
    values: Value,
    reduction: str,
    includes_base: bool,
) -> Value:
    if positions.count == 0:
        return x
    check_indices(positions)
    base, positions, values = (v if v.rank else unsqueeze(v, 0) for v in (x, positions, values))
    dimension %= base.rank
    touched_shape = [
        *positions.shape[:dimension],
        base.shape[dimension],
        *positions.shape[dimension + 1 :],
    ]
    message = "an index of size {} is larger than its tensor's {}"
    for own, size in zip(
        [*touched_shape, *positions.shape], base.shape + values.shape, strict=True
    ):
        graph.require(at_most(own, size), message, own, size)

    touched, values = (
        base.view(touched_shape, base.strides),
        values.view(positions.shape, values.strides),
    )
    reduced = _reduced_along(graph, touched, dimension, positions, values, reduction, includes_base)
    if touched.shape != base.shape:
        places = places_in(base)
        reduced = scatter_into(graph, base, places.view(touched_shape, places.strides), reduced)
    return reshape(graph, reduced, x.shape)


def _reduced_along(
    graph: Graph,
    base: Value,
    dimension: int,
    positions: Value,
    values: Value,
    reduction: str,
    includes_base: bool,
) -> Value:
    # Where the positions only repeat, as index_add's do, whole rows go together and sort as one.
    others = [d for d in range(base.rank) if d != dimension]
    inner = [d for d in others if positions.strides[d] == 0]
    outer = [d for d in others if d not in inner]
    order = [*outer, dimension, *inner]
    lines, width = (product(base.shape[d] for d in each) for each in (outer, inner))

    def in_three(view: Value) -> Value:
        return reshape(graph, permute(view, order), [lines, view.shape[dimension], width])

    places = reshape(
        graph, permute(positions, [*outer, dimension]), [lines, positions.shape[dimension]]
    )
    reduced = _reduced(graph, in_three(base), places, in_three(values), reduction, includes_base)
    reduced = reshape(graph, reduced, [base.shape[d] for d in order])
    return permute(reduced, [order.index(d) for d in range(base.rank)])


def _reduced(
    graph: Graph, base: Value, places: Value, values: Value, reduction: str, includes_base: bool
) -> Value:
    """The shapes are those of ReduceSegments. `places` has one for each row of values."""
    (lines, place_count, _), count = base.shape, places.shape[1]
    has_places = maximum(at_most(1, place_count), equal(values.count, 0))
    graph.require(has_places, "an index is out of range")
    order = sorted_positions(graph, places, count)
    every_place = coordinate([lines, place_count + 1], 1)
    search = Search(gather(graph, places, 1, order), every_place, counts_equal=False)
    starts = graph.compute(search, empty(every_place.shape, torch.int32))

    wide = base.dtype if base.dtype.is_floating_point else torch.int32
    segments = ReduceSegments(base, values, order, starts, _FUNCTIONS[reduction], includes_base)
    totals = graph.compute(segments, result_like(base.shape, wide))
    if reduction == "mean":
        ends = narrow(starts, 1, 1, place_count)
        counts = binary("sub", graph, ends, narrow(starts, 1, 0, place_count))
        counts = binary("add", graph, counts, 1) if includes_base else clamp(graph, counts, 1, None)
        mode = None if base.dtype.is_floating_point else "floor"
        totals = divide(graph, totals, unsqueeze(counts, 2), mode)
    return cast(graph, totals, base.dtype)
