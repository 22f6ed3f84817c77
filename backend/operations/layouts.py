"""Gets a value into the layout that its reader needs, by a copy if no view will do."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from vkq.backend.codegen.binding import is_part_of_large
from vkq.backend.ir.formats import FLOAT32, INT32, Format
from vkq.backend.ir.operation import Builder
from vkq.backend.ir.sizes import Shape, Size, is_multiple, round_up, upper_bound
from vkq.backend.ir.terms import COORDINATES, Literal, Term, call, coordinate, map_loads
from vkq.backend.ir.values import Value, constant, empty, empty_rows, writable_format
from vkq.backend.ir.views import has_aligned_rows, reshaped, unbroadcast
from vkq.backend.operations.pointwise import Pointwise

# A constant that export computes may be this many bytes larger than what it comes from.
FOLDING_ALLOWANCE = 64 << 10


def materialize(builder: Builder, value: Value, order: Sequence[int] | None = None) -> Value:
    """Always a copy: in planned memory, dense in `order`, in the format of its dtype."""
    return builder.compute(Pointwise(value), empty(value.shape, value.dtype, order))


def in_order(builder: Builder, value: Value, order: Sequence[int] | None = None) -> Value:
    """The value, dense in `order` (row-major by default). It is copied only if it must be."""
    order = range(value.rank) if order is None else order
    if value.has_order(order) and value.storage is not COORDINATES:
        return value
    known = value.known()
    if known is not None and not _is_broadcast_widely(value, known):
        return replace(constant(known, order), dtype=value.dtype)
    result = empty(value.shape, value.dtype, order, writable_format(value))
    return builder.compute(Pointwise(value), result)


def _is_broadcast_widely(value: Value, known: torch.Tensor) -> bool:
    """Whether a dense copy would take much more of the file than the constant itself."""
    repeats = known.numel() - upper_bound(unbroadcast(value).count)
    return repeats * known.itemsize > FOLDING_ALLOWANCE


def reshape(builder: Builder, value: Value, shape: Sequence[Size]) -> Value:
    view = reshaped(value, shape) or reshaped(in_order(builder, value), shape)
    assert view is not None
    return view


def padded_term(value: Value, pads: Sequence[tuple[Size, Size]], fill: Term) -> tuple[Term, Shape]:
    """A formula for the value with (before, after) more elements in each dimension.

    Its view of the value reaches outside, and a `where` discards what is read there.
    """
    shape: list[Size] = []
    skipped: Size = 0
    for (size, stride), (before, after) in zip(value.axes, pads, strict=True):
        shape.append(size + before + after)
        skipped += before * stride
    term: Term = value.view(shape, value.strides, 0 - skipped)
    for d, (before, after) in enumerate(pads):
        if upper_bound(before) > 0 or upper_bound(after) > 0:
            # As an unsigned number, a position before the value is past its end too.
            position = coordinate(shape, d, 0 - before)
            term = call("where", call("unsigned_lt", position, Literal(value.shape[d])), term, fill)
    return term, tuple(shape)


def padded_to(value: Value, before: Sequence[Size], shape: Sequence[Size], fill: Term) -> Term:
    """A formula for the value, with so many elements before it, and more after it up to a shape."""
    ends = zip(before, value.shape, shape, strict=True)
    pads = [(first, 0 if size == whole else whole - size - first) for first, size, whole in ends]
    term, _ = padded_term(value, pads, fill)
    # `size + (length - size)` need not simplify, so the shape is put in as it was given.
    return map_loads(term, lambda load: load.view(shape, load.strides))


def zero_extended(value: Value, dimension: int, length: Size) -> tuple[Term, Shape]:
    """A formula for the value, with zeros after it up to that length."""
    shape = list(value.shape)
    shape[dimension] = length
    return padded_to(value, [0] * value.rank, shape, Literal(0)), tuple(shape)


def in_quads(
    builder: Builder, value: Value, multiple: int = 1, stored: Format | None = None
) -> Value:
    """With rows that start at whole quads and are padded with zeros to a multiple of `multiple`."""
    stored = stored or writable_format(value)
    length = value.shape[-1]
    if length == value.storage.zero_padded_row and _has_whole_rows(value):
        length = round_up(length, min(multiple, 4))
        value = value.view([*value.shape[:-1], length], value.strides)
    aligned = has_aligned_rows(value) and is_multiple(length, multiple)
    bindable = value.storage is not COORDINATES and not is_part_of_large(value)
    if aligned and bindable and value.format == stored:
        return value
    term, shape = zero_extended(value, -1, round_up(length, multiple))
    return builder.compute(Pointwise(term), empty_rows(shape, value.dtype, stored))


def _has_whole_rows(value: Value) -> bool:
    """Whether its last dimension runs along the rows of a zero-padded storage, from their start."""
    pitch = upper_bound(round_up(value.storage.zero_padded_row, 4))
    starts = [value.offset, *(stride for size, stride in value.axes[:-1] if size != 1)]
    return pitch > 0 and value.strides[-1] == 1 and all(is_multiple(s, pitch) for s in starts)


def in_words(builder: Builder, value: Value) -> Value:
    """Dense, row-major and in 32 bits, for a kernel that reads no other format."""
    stored = INT32 if value.format.is_integer else FLOAT32
    if value.format == stored:
        return in_order(builder, value)
    return builder.compute(Pointwise(value), empty(value.shape, value.dtype, stored=stored))
