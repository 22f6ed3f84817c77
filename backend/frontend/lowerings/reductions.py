"""Sums, means, extremes and variances, and the running ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary, divide, typed
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.formulas import apply, apply_float, result_like
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import INT32_MAX
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import Size, at_most, equal, maximum, product
from vkq.backend.ir.terms import Term, call, coordinate
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import memory_order, merge_axes, permute, unsqueeze
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.reduce import Cumulative, Reduce, Reduction

Dimensions: TypeAlias = Sequence[int] | int | None


def _named(x: Value, dimensions: Dimensions) -> list[int]:
    listed = [dimensions] if isinstance(dimensions, int) else dimensions or range(x.rank)
    return sorted({d % x.rank for d in listed}) if x.rank else []


def reduce(
    graph: Graph, function: Reduction, x: Value, dimensions: Dimensions, keep: bool
) -> Value:
    named = _named(x, dimensions)
    kept = [d for d in range(x.rank) if d not in named]
    length, count = (product(x.shape[d] for d in each) for each in (named, kept))
    if function in (Reduction.MAXIMUM, Reduction.MINIMUM):
        graph.require(
            maximum(at_most(1, length), equal(count, 0)), "an empty tensor has no extreme"
        )
    (outer,) = merge_axes([permute(x, kept)])
    columns = outer.shape[-1] if outer.rank else 1
    rows = product(outer.shape[:-1])
    source = reshape(
        graph,
        permute(x, [*kept, *sorted(named, key=memory_order(x).index)]),
        [rows, columns, length],
    )
    result = graph.compute(Reduce(source, function), result_like((rows, columns), x.dtype))
    return reshape(
        graph, result, [1 if d in named else n for d, n in enumerate(x.shape) if keep or d in kept]
    )


def _accumulated(graph: Graph, x: Value, dtype: torch.dtype | None) -> Value:
    return cast(graph, x, dtype or (x.dtype if x.dtype.is_floating_point else torch.int64))


@lowers("aten.sum.dim_IntList")
def total(
    graph: Graph, x: Value, dimensions: Dimensions, keep: bool, dtype: torch.dtype | None
) -> Value:
    return reduce(
        graph,
        Reduction.MAXIMUM if dtype == torch.bool else Reduction.SUM,
        _accumulated(graph, x, dtype),
        dimensions,
        keep,
    )


@lowers("aten.prod.dim_int")
def prod(
    graph: Graph, x: Value, dimensions: Dimensions, keep: bool, dtype: torch.dtype | None
) -> Value:
    return reduce(graph, Reduction.PRODUCT, _accumulated(graph, x, dtype), dimensions, keep)


def _count(x: Value, dimensions: Dimensions) -> Size:
    return product(x.shape[d] for d in _named(x, dimensions))


@lowers("aten.mean.dim")
def mean(
    graph: Graph, x: Value, dimensions: Dimensions, keep: bool, dtype: torch.dtype | None
) -> Value:
    return divide(graph, total(graph, x, dimensions, keep, dtype), _count(x, dimensions))


lowers("aten.prod")(lambda graph, x, dtype: prod(graph, x, None, False, dtype))
lowers("aten.mean")(lambda graph, x, dtype: mean(graph, x, None, False, dtype))


@lowers("aten.var.correction")
def variance(
    graph: Graph, x: Value, dimensions: Dimensions, correction: float | None, keep: bool
) -> Value:
    centred = binary("sub", graph, x, mean(graph, x, dimensions, True, None))
    squares = total(graph, binary("mul", graph, centred, centred), dimensions, keep, None)

    def build(squared: Term, count: Term) -> Term:
        freedom = call("sub", count, float(1 if correction is None else correction))
        return call("div", squared, call("maximum", freedom, 0.0))

    return apply_float(graph, build, squares, _count(x, dimensions))


@lowers("aten.any", "aten.any.dim", "aten.any.dims")
def any_of(graph: Graph, x: Value, dimensions: Dimensions = None, keep: bool = False) -> Value:
    truths = cast(graph, x, torch.bool)
    if dimensions != []:
        truths = cast(graph, total(graph, truths, dimensions, keep, torch.int32), torch.bool)
    return replace(truths, dtype=torch.uint8) if x.dtype == torch.uint8 else truths


def _extreme(
    function: Reduction, graph: Graph, x: Value, dimensions: Dimensions = None, keep: bool = False
) -> Value:
    return reduce(graph, function, x, dimensions, keep)


def _first_extreme(
    function: Reduction, graph: Graph, x: Value, dimension: int | None, keep: bool
) -> Value:
    """The least position at which the extreme, or a NaN, stands."""
    if dimension is None or x.rank == 0:
        flat = _first_extreme(function, graph, reshape(graph, x, [x.count]), 0, False)
        return reshape(graph, flat, [1] * x.rank if keep else [])
    extremes = reduce(graph, function, x, dimension, True)
    positions = _positions_of(graph, x, extremes, dimension, elsewhere=INT32_MAX)
    return reduce(graph, Reduction.MINIMUM, positions, dimension, keep)


def _positions_of(graph: Graph, x: Value, wanted: Value, dimension: int, elsewhere: int) -> Value:
    """Each element's position along the dimension, if it is the wanted one or NaN."""

    def build(element: Term, best: Term, position: Term) -> Term:
        found = typed("eq", x.dtype, element, best)
        found = call("or", found, call("isnan", element)) if x.dtype.is_floating_point else found
        return call("where", found, position, elsewhere)

    own = coordinate(x.shape, dimension % max(x.rank, 1))
    dtypes = x.dtype, x.dtype, torch.int64
    return apply(graph, build, x, wanted, own, compute=dtypes, result=torch.int64)


def _with_position(
    function: Reduction, graph: Graph, x: Value, dimension: int, keep: bool
) -> tuple[Value, Value]:
    return reduce(graph, function, x, dimension, keep), _first_extreme(
        function, graph, x, dimension, keep
    )


for _name, _function in [("max", Reduction.MAXIMUM), ("min", Reduction.MINIMUM)]:
    lowers(f"aten.a{_name}", f"aten.{_name}")(partial(_extreme, _function))
    lowers(f"aten.arg{_name}")(partial(_first_extreme, _function))
    lowers(f"aten.{_name}.dim")(partial(_with_position, _function))


def _cumulative(
    function: Reduction, graph: Graph, x: Value, dimension: int, dtype: torch.dtype | None
) -> Value:
    source = _accumulated(graph, x if x.rank else unsqueeze(x, 0), dtype)
    dimension %= source.rank
    shape = (
        product(source.shape[:dimension]),
        source.shape[dimension],
        product(source.shape[dimension + 1 :]),
    )
    wide = source.dtype if source.dtype.is_floating_point else torch.int32
    operation = Cumulative(reshape(graph, source, shape), function)
    totals = graph.compute(operation, result_like(shape, wide))
    return cast(graph, reshape(graph, totals, x.shape), source.dtype)


def _cumulative_extreme(
    function: Reduction, graph: Graph, x: Value, dimension: int
) -> tuple[Value, Value]:
    """With the latest position at which the extreme so far, or a NaN, stands."""
    extremes = _cumulative(function, graph, x, dimension, x.dtype)
    positions = _positions_of(graph, x, extremes, dimension, elsewhere=0)
    return extremes, _cumulative(Reduction.MAXIMUM, graph, positions, dimension, None)


lowers("aten.cumsum")(partial(_cumulative, Reduction.SUM))
lowers("aten.cumprod")(partial(_cumulative, Reduction.PRODUCT))
lowers("aten.cummax")(partial(_cumulative_extreme, Reduction.MAXIMUM))
lowers("aten.cummin")(partial(_cumulative_extreme, Reduction.MINIMUM))
