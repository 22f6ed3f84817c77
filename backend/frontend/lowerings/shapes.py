"""Views, which cost nothing, and the operators that put tensors together."""

from collections.abc import Sequence
from itertools import accumulate

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.formulas import promote, result_like, term_of
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir import views
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, at_most, ceil_div, clamp, equal, lower, maximum, product
from vkq.backend.ir.terms import map_loads
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.assembly import Concatenate, Pad
from vkq.backend.operations.pointwise import Pointwise, padded_term, reshape


@lowers("aten.alias_copy", "aten.detach_copy", "aten.lift_fresh_copy", "aten.clone")
@lowers("dim_order_ops._clone_dim_order")
def identity(_plan: PlanBuilder, x: Value, *_: object) -> Value:
    return x


@lowers("aten.view_copy")
def view(plan: PlanBuilder, x: Value, shape: Sequence[Size]) -> Value:
    given = product(size for size in shape if size != -1)
    settled = plan.settle([x.count // maximum(given, 1) if size == -1 else size for size in shape])
    plan.require(
        equal(product(settled), x.count),
        "{} elements cannot be viewed as {}",
        x.count,
        product(settled),
    )
    return reshape(plan, x, settled)


@lowers("aten.as_strided_copy")
def as_strided(
    _plan: PlanBuilder,
    x: Value,
    shape: Sequence[Size],
    strides: Sequence[Size],
    offset: Size | None,
) -> Value:
    """PyTorch uses it to mark a pooled [N, C, 1, 1] as channels-last, which moves nothing."""
    if (
        offset not in (0, None)
        or tuple(shape) != x.shape
        or x.shape[2:] != (1, 1)
        or list(strides[:2]) != [x.shape[1], 1]
    ):
        raise Unsupported("its result depends on how the CPU lays out memory")
    return x


@lowers("aten.permute_copy")
def permute(_plan: PlanBuilder, x: Value, order: Sequence[int]) -> Value:
    return views.permute(x, order)


@lowers("aten.unsqueeze_copy")
def unsqueeze(_plan: PlanBuilder, x: Value, dimension: int) -> Value:
    return views.unsqueeze(x, dimension)


@lowers("aten.squeeze_copy.dims", "aten.squeeze_copy.dim")
def squeeze(_plan: PlanBuilder, x: Value, dimensions: Sequence[int] | int) -> Value:
    named = {
        d % max(x.rank, 1) for d in ([dimensions] if isinstance(dimensions, int) else dimensions)
    }
    return views.permute(x, [d for d in range(x.rank) if d not in named or x.shape[d] != 1])


@lowers("aten.expand_copy")
def expand(plan: PlanBuilder, x: Value, shape: Sequence[Size], *_: object) -> Value:
    return broadcast_to(
        plan, x, [x.shape[d] if size == -1 else size for d, size in enumerate(shape, -len(shape))]
    )


def from_the_end(position: Size, size: Size) -> Size:
    return position + size * at_most(position, -1)


def checked_position(plan: PlanBuilder, position: Size, size: Size) -> Size:
    own = from_the_end(position, size)
    plan.require(
        at_most(0, own) * at_most(own + 1, size),
        "the index {} is outside a size of {}",
        position,
        size,
    )
    return own


def slice_range(size: Size, start: Size | None, end: Size | None, step: int) -> tuple[Size, Size]:
    """The first position and the count."""
    first = clamp(from_the_end(start, size), 0, size) if start is not None else 0
    last = size if end is None or lower(end) >= 1 << 31 else clamp(from_the_end(end, size), 0, size)
    return first, ceil_div(maximum(last - first, 0), step)


@lowers("aten.select_copy.int")
def select(plan: PlanBuilder, x: Value, dimension: int, position: Size) -> Value:
    return views.select(x, dimension, checked_position(plan, position, x.shape[dimension]))


@lowers("aten.slice_copy.Tensor")
def slice_of(
    plan: PlanBuilder, x: Value, dimension: int, start: Size | None, end: Size | None, step: int
) -> Value:
    part = views.narrow(x, dimension, *slice_range(x.shape[dimension], start, end, step), step)
    return part.view(plan.settle(part.shape), part.strides)


@lowers("aten.split_with_sizes_copy")
def split(plan: PlanBuilder, x: Value, sizes: Sequence[Size], dimension: int) -> tuple[Value, ...]:
    *starts, total = accumulate(sizes, initial=0)
    plan.require(
        equal(total, x.shape[dimension]),
        "parts of {} in all do not make {}",
        total,
        x.shape[dimension],
    )
    return tuple(views.narrow(x, dimension, *part) for part in zip(starts, sizes, strict=True))


@lowers("aten.flip")
def flip(plan: PlanBuilder, x: Value, dimensions: Sequence[int]) -> Value:
    for d in dimensions if x.rank else ():
        x = views.narrow(x, d, maximum(x.shape[d] - 1, 0), x.shape[d], -1)
    return plan.compute(
        Pointwise(x), empty(x.shape, x.dtype)
    )  # other kernels take no negative stride


@lowers("aten.repeat")
def repeat(plan: PlanBuilder, x: Value, counts: Sequence[Size]) -> Value:
    tiled = x = views.expand(x, [*[1] * (len(counts) - x.rank), *x.shape])
    for d, count in enumerate(counts):
        tiled = views.unsqueeze(tiled, 2 * d, count)
    return reshape(plan, tiled, [count * size for count, size in zip(counts, x.shape, strict=True)])


@lowers("aten.cat")
def concatenate(plan: PlanBuilder, tensors: Sequence[Value], dimension: int) -> Value:
    dtype = promote(*tensors)
    parts = [each for each in tensors if each.shape != (0,)] or tensors[:1]
    dimension %= parts[0].rank
    lengths = tuple(part.shape[dimension] for part in parts)

    def shape_with(length: Size) -> tuple[Size, ...]:
        return (*parts[0].shape[:dimension], length, *parts[0].shape[dimension + 1 :])

    terms = tuple(
        term_of(plan, p, shape_with(n), dtype) for p, n in zip(parts, lengths, strict=True)
    )
    shape = plan.settle(shape_with(sum(lengths, 0)))
    stored = result_like(shape, dtype).format
    orders = sorted(map(views.memory_order, parts), key=lambda order: order == sorted(order))
    return plan.compute(
        Concatenate(terms, lengths, dimension), empty(shape, dtype, orders[0], stored)
    )


@lowers("aten.constant_pad_nd")
def pad(plan: PlanBuilder, x: Value, amounts: Sequence[Size], fill: float) -> Value:
    pads = [*[(0, 0)] * x.rank, *zip(amounts[-2::-2], amounts[::-2], strict=True)][
        len(amounts) // 2 :
    ]
    if sum(pair != (0, 0) for pair in pads) > 4:
        raise Unsupported("at most four dimensions can be padded")
    if all(pair == (0, 0) for pair in pads):
        return x
    term, shape = padded_term(x, pads, term_of(plan, fill, (), x.dtype))
    shape = plan.settle(shape)
    term = map_loads(term, lambda load: load.view(shape, load.strides))
    stored = result_like(shape, x.dtype).format
    return plan.compute(
        Pad(term, tuple(pads), fill, x), empty(shape, x.dtype, views.memory_order(x), stored)
    )
