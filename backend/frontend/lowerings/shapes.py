"""Views, which cost nothing, and the operators that put tensors together."""

from collections.abc import Sequence
from itertools import accumulate

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.formulas import promote, result_like, term_of
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir import views
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import (
    Size,
    at_most,
    ceil_div,
    clamp,
    equal,
    lower_bound,
    maximum,
    product,
)
from vkq.backend.ir.terms import map_loads
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.assembly import Concatenate, Pad
from vkq.backend.operations.layouts import padded_term, reshape
from vkq.backend.operations.pointwise import Pointwise


@lowers("aten.alias_copy", "aten.detach_copy", "aten.lift_fresh_copy", "aten.clone")
@lowers("dim_order_ops._clone_dim_order")
def identity(_graph: Graph, x: Value, *_: object) -> Value:
    return x


@lowers("aten.view_copy")
def view(graph: Graph, x: Value, shape: Sequence[Size]) -> Value:
    given = product(size for size in shape if size != -1)
    settled = graph.settle([x.count // maximum(given, 1) if size == -1 else size for size in shape])
    graph.require(
        equal(product(settled), x.count),
        "{} elements cannot be viewed as {}",
        x.count,
        product(settled),
    )
    return reshape(graph, x, settled)


@lowers("aten.permute_copy")
def permute(_graph: Graph, x: Value, order: Sequence[int]) -> Value:
    return views.permute(x, order)


@lowers("aten.unsqueeze_copy")
def unsqueeze(_graph: Graph, x: Value, dimension: int) -> Value:
    return views.unsqueeze(x, dimension)


@lowers("aten.squeeze_copy.dims", "aten.squeeze_copy.dim")
def squeeze(_graph: Graph, x: Value, dimensions: Sequence[int] | int) -> Value:
    named = {
        d % max(x.rank, 1) for d in ([dimensions] if isinstance(dimensions, int) else dimensions)
    }
    return views.permute(x, [d for d in range(x.rank) if d not in named or x.shape[d] != 1])


@lowers("aten.expand_copy")
def expand(graph: Graph, x: Value, shape: Sequence[Size], *_: object) -> Value:
    return broadcast_to(
        graph, x, [x.shape[d] if size == -1 else size for d, size in enumerate(shape, -len(shape))]
    )


def from_the_end(position: Size, size: Size) -> Size:
    return position + size * at_most(position, -1)


def checked_position(graph: Graph, position: Size, size: Size) -> Size:
    own = from_the_end(position, size)
    graph.require(
        at_most(0, own) * at_most(own + 1, size),
        "the index {} is outside a size of {}",
        position,
        size,
    )
    return own


def slice_range(size: Size, start: Size | None, end: Size | None, step: int) -> tuple[Size, Size]:
    """The first position and the count."""
    first = clamp(from_the_end(start, size), 0, size) if start is not None else 0
    last = (
        size
        if end is None or lower_bound(end) >= 1 << 31
        else clamp(from_the_end(end, size), 0, size)
    )
    return first, ceil_div(maximum(last - first, 0), step)


@lowers("aten.select_copy.int")
def select(graph: Graph, x: Value, dimension: int, position: Size) -> Value:
    return views.select(x, dimension, checked_position(graph, position, x.shape[dimension]))


@lowers("aten.slice_copy.Tensor")
def slice_of(
    graph: Graph, x: Value, dimension: int, start: Size | None, end: Size | None, step: int
) -> Value:
    part = views.narrow(x, dimension, *slice_range(x.shape[dimension], start, end, step), step)
    return part.view(graph.settle(part.shape), part.strides)


@lowers("aten.split_with_sizes_copy")
def split(graph: Graph, x: Value, sizes: Sequence[Size], dimension: int) -> tuple[Value, ...]:
    *starts, total = accumulate(sizes, initial=0)
    graph.require(
        equal(total, x.shape[dimension]),
        "parts of {} in all do not make {}",
        total,
        x.shape[dimension],
    )
    return tuple(views.narrow(x, dimension, *part) for part in zip(starts, sizes, strict=True))


@lowers("aten.flip")
def flip(graph: Graph, x: Value, dimensions: Sequence[int]) -> Value:
    for d in dimensions if x.rank else ():
        x = views.narrow(x, d, maximum(x.shape[d] - 1, 0), x.shape[d], -1)
    return graph.compute(
        Pointwise(x), empty(x.shape, x.dtype)
    )  # other kernels take no negative stride


@lowers("aten.repeat")
def repeat(graph: Graph, x: Value, counts: Sequence[Size]) -> Value:
    tiled = x = views.expand(x, [*[1] * (len(counts) - x.rank), *x.shape])
    for d, count in enumerate(counts):
        tiled = views.unsqueeze(tiled, 2 * d, count)
    return reshape(
        graph, tiled, [count * size for count, size in zip(counts, x.shape, strict=True)]
    )


@lowers("aten.cat")
def concatenate(graph: Graph, tensors: Sequence[Value], dimension: int) -> Value:
    dtype = promote(*tensors)
    parts = [each for each in tensors if each.shape != (0,)] or tensors[:1]
    dimension %= parts[0].rank
    # Such as the part of a head that is not rotated, in a model that rotates all of it.
    filled = [each for each in parts if each.shape[dimension] != 0]
    if len(filled) == 1 < len(parts) and filled[0].dtype == dtype:
        return filled[0]
    lengths = tuple(part.shape[dimension] for part in parts)

    def shape_with(length: Size) -> tuple[Size, ...]:
        return (*parts[0].shape[:dimension], length, *parts[0].shape[dimension + 1 :])

    terms = tuple(
        term_of(graph, p, shape_with(n), dtype) for p, n in zip(parts, lengths, strict=True)
    )
    shape = graph.settle(shape_with(sum(lengths, 0)))
    stored = result_like(shape, dtype).format
    orders = sorted(map(views.memory_order, parts), key=lambda order: order == sorted(order))
    return graph.compute(
        Concatenate(terms, lengths, dimension), empty(shape, dtype, orders[0], stored)
    )


@lowers("aten.constant_pad_nd")
def pad(graph: Graph, x: Value, amounts: Sequence[Size], fill: float) -> Value:
    pads = [*[(0, 0)] * x.rank, *zip(amounts[-2::-2], amounts[::-2], strict=True)][
        len(amounts) // 2 :
    ]
    if sum(pair != (0, 0) for pair in pads) > 4:
        raise Unsupported("at most four dimensions can be padded")
    if all(pair == (0, 0) for pair in pads):
        return x
    term, shape = padded_term(x, pads, term_of(graph, fill, (), x.dtype))
    shape = graph.settle(shape)
    term = map_loads(term, lambda load: load.view(shape, load.strides))
    stored = result_like(shape, x.dtype).format
    return graph.compute(
        Pad(term, tuple(pads), fill, x), empty(shape, x.dtype, views.memory_order(x), stored)
    )
