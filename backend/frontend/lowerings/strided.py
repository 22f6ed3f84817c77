"""Views whose elements overlap or cut across dimensions."""

from collections.abc import Sequence

from vkq.backend.frontend.lowerings.indexing import places_in, scatter_into
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, at_most, equal, maximum, minimum, product
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import unsqueeze


@lowers("aten.as_strided_copy")
def as_strided(
    graph: Graph, x: Value, shape: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Value:
    """partitioner/strided_views.py has flattened the operand in the order of eager's memory."""
    first = 0 if offset is None else offset
    # PyTorch marks a pooled [N, C, 1, 1] as channels-last this way, which moves nothing.
    is_pooled = tuple(shape) == x.shape and x.shape[2:] == (1, 1)
    if is_pooled and first == 0 and list(strides[:2]) == [x.shape[1], 1]:
        return x
    if x.rank != 1:
        raise Unsupported("its result depends on how the CPU lays out memory")
    last = sum(((size - 1) * stride for size, stride in zip(shape, strides, strict=True)), first)
    inside = at_most(0, first) * at_most(last + 1, x.count)
    message = "the view reaches outside its tensor of {} elements"
    graph.require(maximum(inside, equal(product(shape), 0)), message, x.count)
    (step,) = x.strides
    return x.view(shape, [stride * step for stride in strides], first * step)


@lowers("aten.unfold_copy")
def unfold(graph: Graph, x: Value, dimension: int, size: int, step: int) -> Value:
    if x.rank == 0:
        return unsqueeze(x, 0, size)
    (length, stride), shape, strides = x.axes[dimension], list(x.shape), list(x.strides)
    graph.require(at_most(size, length), "a window of {} does not fit in {}", size, length)
    shape[dimension], strides[dimension] = (length - size) // step + 1, stride * step
    return x.view(graph.settle([*shape, size]), [*strides, stride])


@lowers("aten.diagonal_copy")
def diagonal(_graph: Graph, x: Value, offset: int, first: int, second: int) -> Value:
    (rows, row_stride), (columns, column_stride) = x.axes[first], x.axes[second]
    down, across = max(-offset, 0), max(offset, 0)
    length = maximum(minimum(rows - down, columns - across), 0)
    others = [d for d in range(x.rank) if d not in (first % x.rank, second % x.rank)]
    return x.view(
        [*(x.shape[d] for d in others), length],
        [*(x.strides[d] for d in others), row_stride + column_stride],
        0 if length == 0 else down * row_stride + across * column_stride,
    )


@lowers("aten.diagonal_scatter")
def diagonal_scatter(
    graph: Graph, x: Value, values: Value, offset: int, first: int, second: int
) -> Value:
    return scatter_into(graph, x, diagonal(graph, places_in(x), offset, first, second), values)
