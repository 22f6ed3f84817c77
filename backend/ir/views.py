"""Other views of the same storage. None of these moves an element."""

from collections.abc import Sequence
from dataclasses import replace

from vkq.backend.ir.sizes import Size, exact_quotient, product, upper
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
    return value.view([1 if stride == 0 else size for size, stride in value.axes], value.strides)


def same_layout(a: Value, b: Value) -> bool:
    strides = zip(a.shape, a.strides, b.strides, strict=False)
    alike = all(size == 1 or own == other for size, own, other in strides)
    return a.shape == b.shape and a.offset == b.offset and alike


def same_places(a: Value, b: Value) -> bool:
    return a.storage is b.storage and same_layout(a, b)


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
    ranked = iter(sorted(places, key=lambda d: -abs(upper(value.strides[d]))))
    return [next(ranked) if d in places else d for d in range(value.rank)]


def see_through(view: Value, result: Value, operands: Sequence[Value]) -> list[Value] | None:
    """Applies to each operand whatever makes `view` of `result`.

    The operands have the shape of `result`. None if an operand's strides cannot follow the view.
    """
    alike = [same_layout(replace(each, offset=result.offset), result) for each in operands]
    if not all(a or unbroadcast(each).count == 1 for a, each in zip(alike, operands, strict=True)):
        return regroup(view, result, operands)
    return [
        each.view(view.shape, view.strides, view.offset - result.offset)
        if follows
        else each.view(view.shape, [0] * view.rank)
        for follows, each in zip(alike, operands, strict=True)
    ]


def regroup(view: Value, result: Value, operands: Sequence[Value]) -> list[Value] | None:
    """As see_through, but only if `view` holds every element of `result`."""
    if view.offset != result.offset:
        return None
    moving = [d for d, (size, stride) in enumerate(view.axes) if size != 1 and stride != 0]
    moving.sort(key=memory_order(view).index)
    shape = [view.shape[d] for d in moving]
    if product(shape) != result.count:
        return None
    order = memory_order(result)
    seen = []
    for value in [result, *operands]:
        if (regrouped := reshaped(permute(value, order), shape)) is None:
            return None
        strides = dict(zip(moving, regrouped.strides, strict=True))
        seen.append(value.view(view.shape, [strides.get(d, 0) for d in range(view.rank)]))
    return seen[1:] if all(seen[0].strides[d] == view.strides[d] for d in moving) else None
