"""Other views of the same storage. None of these moves an element."""

from collections.abc import Sequence
from dataclasses import replace

from vkq.backend.ir.sizes import Size, exact_quotient, is_multiple, product, upper_bound
from vkq.backend.ir.values import Value, dense_strides


def permute(value: Value, order: Sequence[int]) -> Value:
    return value.view([value.shape[d] for d in order], [value.strides[d] for d in order])


def move(value: Value, source: int, target: int) -> Value:
    order = list(range(value.rank))
    order.insert(target % value.rank, order.pop(source))
    return permute(value, order)


def narrow(value: Value, dimension: int, first: Size, count: Size, step: int = 1) -> Value:
    shape, strides = list(value.shape), list(value.strides)
    shape[dimension], strides[dimension] = count, strides[dimension] * step
    return value.view(shape, strides, first * value.strides[dimension])


def select(value: Value, dimension: int, index: Size) -> Value:
    kept = [d for d in range(value.rank) if d != dimension % value.rank]
    return permute(narrow(value, dimension, index, 1), kept)


def unsqueeze(value: Value, dimension: int, size: Size = 1) -> Value:
    shape, strides = list(value.shape), list(value.strides)
    dimension %= value.rank + 1
    shape.insert(dimension, size)
    strides.insert(dimension, 0)
    return value.view(shape, strides)


def split(value: Value, dimension: int, outer: Size, inner: Size) -> Value:
    """One dimension as two."""
    shape, strides = list(value.shape), list(value.strides)
    dimension %= value.rank
    shape[dimension : dimension + 1] = outer, inner
    strides.insert(dimension, strides[dimension] * inner)
    return value.view(shape, strides)


def expand(value: Value, shape: Sequence[Size]) -> Value:
    """The caller vouches that the sizes other than 1 agree."""
    own = [0 if size == 1 else stride for size, stride in value.axes]
    return value.view(shape, [0] * (len(shape) - value.rank) + own)


def unbroadcast(value: Value) -> Value:
    """With a size of 1 along each dimension that only repeats an element."""
    return value.view([1 if stride == 0 else size for size, stride in value.axes], value.strides)


def same_layout(a: Value, b: Value) -> bool:
    strides = zip(a.shape, a.strides, b.strides, strict=False)
    alike = all(size == 1 or own == other for size, own, other in strides)
    return a.shape == b.shape and a.offset == b.offset and alike


def same_places(a: Value, b: Value) -> bool:
    """Whether each index means the same element of the same storage in both."""
    return a.storage is b.storage and same_layout(a, b)


def has_aligned_rows(value: Value, elements: int = 4) -> bool:
    """Whether the last dimension is contiguous, and always starts at a multiple of so many."""
    starts = [value.offset, *(stride for size, stride in value.axes[:-1] if size != 1)]
    size, stride = value.axes[-1]
    return (size == 1 or stride == 1) and all(is_multiple(start, elements) for start in starts)


def dimension_order(view: Value, result: Value) -> list[int] | None:
    """The permutation that makes `view` of `result`, if one does."""
    order: list[int] = []
    for size, stride in view.axes:
        alike = (
            d for d, own in enumerate(result.axes) if own == (size, stride) or own[0] == size == 1
        )
        order += [d for d in alike if d not in order][:1]
    return (
        order if len(order) == view.rank == result.rank and view.offset == result.offset else None
    )


def merge_axes(values: Sequence[Value]) -> list[Value]:
    """Views of one shape, with dimensions of 1 dropped and neighbours joined where all allow it."""
    shape: list[Size] = []
    strides: list[list[Size]] = []
    for d, size in enumerate(values[0].shape):
        own = [value.strides[d] for value in values]
        if size == 1:
            continue
        if shape and strides[-1] == [stride * size for stride in own]:
            size = shape.pop() * size
            strides.pop()
        shape.append(size)
        strides.append(own)
    return [value.view(shape, [axis[i] for axis in strides]) for i, value in enumerate(values)]


def reshaped(value: Value, shape: Sequence[Size]) -> Value | None:
    """None if the elements would have to move."""
    (merged,) = merge_axes([value])
    if value.count == 0 or merged.rank == 0:
        return value.view(shape, dense_strides(shape))
    if merged.rank == 1:
        return value.view(shape, [stride * merged.strides[0] for stride in dense_strides(shape)])
    axes, strides = list(merged.axes), []
    left: Size = 1
    stride: Size = 1
    for size in reversed(shape):
        if left == 1 and size != 1 and axes:
            left, stride = axes.pop()
        quotient = exact_quotient(left, size)
        if quotient is None:
            return None
        strides.append(stride)
        left, stride = quotient, stride * size
    return value.view(shape, strides[::-1]) if left == 1 and not axes else None


def memory_order(value: Value) -> list[int]:
    """Dimensions from the largest stride to the smallest."""
    if value.dim_order is not None:
        return list(value.dim_order)
    # A broadcast dimension says nothing about the order, and keeps its place.
    places = [d for d, (size, stride) in enumerate(value.axes) if size != 1 and stride != 0]
    ranked = iter(sorted(places, key=lambda d: -abs(upper_bound(value.strides[d]))))
    return [next(ranked) if d in places else d for d in range(value.rank)]


def see_through(view: Value, result: Value, operands: Sequence[Value]) -> list[Value] | None:
    """Moves a view of an elementwise result onto the operands that it was computed from.

        result = f(a, b)                    a2 = a.T[1:]
        view   = result.T[1:]       ->      b2 = b.T[1:]        so that view == f(a2, b2)

    The operands have the shape of `result`, and those returned have the shape of `view`. None if
    some operand's strides cannot express that. A view that reaches outside `result`, as padding's
    does, gives operands that reach outside too.
    """
    seen = []
    for operand in operands:
        if same_layout(replace(operand, offset=result.offset), result):
            seen.append(operand.view(view.shape, view.strides, view.offset - result.offset))
        elif unbroadcast(operand).count == 1:
            seen.append(operand.view(view.shape, [0] * view.rank))
        else:
            return regroup(view, result, operands)
    return seen


def regroup(view: Value, result: Value, operands: Sequence[Value]) -> list[Value] | None:
    """As see_through, for operands of any layout, but only where `view` rearranges all of `result`.

    That is, it holds every element of `result` and no other: it permutes, splits, merges and
    broadcasts dimensions, and neither slices nor pads.

        result = f(a, b), of [6, 4]         a2 = a.view(2, 3, 4)
        view   = result.view(2, 3, 4)  ->   b2 = b.view(2, 3, 4)
    """
    # The view's dimensions that move through memory, outermost first.
    moving = [d for d in memory_order(view) if view.shape[d] != 1 and view.strides[d] != 0]
    shape = [view.shape[d] for d in moving]
    if view.offset != result.offset or product(shape) != result.count:
        return None

    def regrouped(value: Value) -> Value | None:
        in_memory_order = reshaped(permute(value, memory_order(result)), shape)
        if in_memory_order is None:
            return None
        strides = dict(zip(moving, in_memory_order.strides, strict=True))
        return value.view(view.shape, [strides.get(d, 0) for d in range(view.rank)])

    # The same rearrangement must turn the result itself into the view.
    own = regrouped(result)
    if own is None or any(own.strides[d] != view.strides[d] for d in moving):
        return None
    seen = [each for operand in operands if (each := regrouped(operand)) is not None]
    return seen if len(seen) == len(operands) else None
