"""Other views of the same storage. None of these moves an element."""

from collections.abc import Sequence

from vkq.backend.sizes import Size, exact_quotient, product, upper
from vkq.backend.values import Value, dense_strides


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
    return list(
        value.dim_order or sorted(range(value.rank), key=lambda d: -upper(value.strides[d]))
    )


def see_through(view: Value, result: Value, operands: Sequence[Value]) -> list[Value] | None:
    """Applies to each operand the permutation, reshape or broadcast that makes `view` of `result`.

    The operands have the shape of `result`. None if `view` leaves elements out, or if an operand's
    strides cannot follow it.
    """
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
