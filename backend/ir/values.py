"""Tensors as lowerings see them: a strided view of some storage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from vkq.backend.ir.formats import (
    FLOAT32,
    HALF,
    HALF_DTYPES,
    Format,
    format_of,
    integer_range,
    narrowest_format,
    within_float32,
)
from vkq.backend.ir.sizes import (
    Shape,
    Size,
    ceil_div,
    clamp,
    maximum,
    product,
    round_up,
    upper_bound,
)
from vkq.backend.target.limits import MAX_BINDING_BYTES, MAX_BUFFER_BYTES

# A binding of any format is aligned if it starts at a multiple of this many elements.
ALIGNED_ELEMENTS = 2048
# This many elements of any format fit in one binding.
BINDING_ELEMENTS = MAX_BINDING_BYTES // 4


@dataclass(eq=False)
class Storage:
    """Elements on the device: planned memory, or a constant if `data` is given."""

    format: Format
    count: Size
    data: torch.Tensor | None = None  # one-dimensional; on the meta device in a dry run
    packed: tuple[str, int] | None = None  # what its words hold, and how many of those
    zero_padded_row: int = 0  # if its rows have this many elements, and then zeros up to a quad

    def bytes_for(self, count: Size) -> Size:
        """Kernels move whole quads and may declare 16-byte vectors, so the end is padded."""
        if count not in self._known_bytes:
            quads = round_up(maximum(count, 1), 4)
            self._known_bytes[count] = round_up(ceil_div(quads * self.format.bits, 8), 16)
        return self._known_bytes[count]

    @cached_property
    def _known_bytes(self) -> dict[Size, Size]:
        """Every choice of a step asks again. In another graph, an equal size has other bounds."""
        return {}

    @cached_property
    def capacity(self) -> int:
        return upper_bound(self.bytes_for(self.count))

    def change_format(self, stored: Format) -> None:
        """For every view of it at once."""
        self.format = stored
        self._known_bytes.clear()
        vars(self).pop("capacity", None)


@dataclass(frozen=True)
class Region:
    """What one binding covers, in bytes."""

    storage: Storage
    offset: Size
    size: Size

    @property
    def is_slice_of_constant(self) -> bool:
        """A constant too large for one buffer is stored as the parts that are bound."""
        fixed = isinstance(self.offset, int) and isinstance(self.size, int)
        return fixed and self.storage.data is not None and self.storage.capacity > MAX_BUFFER_BYTES


@dataclass(frozen=True)
class Value:
    """Element [i, j] is element `offset + i * strides[0] + j * strides[1]` of the storage."""

    storage: Storage
    dtype: torch.dtype  # PyTorch's; the storage may hold it in another format
    shape: Shape
    strides: Shape
    offset: Size = 0

    @property
    def format(self) -> Format:
        return self.storage.format

    @property
    def is_unrounded(self) -> bool:
        """Whether it is an fp16 or bf16 result that still has all the bits of an fp32."""
        return self.dtype in HALF_DTYPES and self.format == FLOAT32

    @property
    def is_widened(self) -> bool:
        """Whether it is an fp32 view of narrower floats, so that its reader sees their rounding."""
        return not self.format.is_integer and self.format.bits < 32 and self.dtype.itemsize >= 4

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> tuple[tuple[Size, Size], ...]:
        """Each dimension's size and stride."""
        return tuple(zip(self.shape, self.strides, strict=True))

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def dim_order(self) -> tuple[int, ...] | None:
        """Dimensions from outermost to innermost, or None unless the elements are dense."""
        if self.has_order(range(self.rank)):
            return tuple(range(self.rank))
        order = sorted(range(self.rank), key=lambda d: -upper_bound(self.strides[d]))
        return tuple(order) if self.has_order(order) else None

    def has_order(self, order: Sequence[int]) -> bool:
        expected = dense_strides(self.shape, order)
        return self.count == 0 or (
            self.offset == 0
            and all(
                size == 1 or stride == wanted
                for size, stride, wanted in zip(self.shape, self.strides, expected, strict=True)
            )
        )

    def known(self) -> torch.Tensor | None:
        """The values of a constant. The partitioner's dry run sees none."""
        tensor = self.as_tensor()
        return None if tensor is None or tensor.is_meta else tensor

    def as_tensor(self) -> torch.Tensor | None:
        """A constant, in the dtype that it came in. A dry run's is on the meta device."""
        numbers = [n for n in (*self.shape, *self.strides, self.offset) if isinstance(n, int)]
        data = self.storage.data
        if data is None or len(numbers) != 2 * self.rank + 1:
            return None
        shape, strides, first = numbers[: self.rank], numbers[self.rank : -1], numbers[-1]
        last = first + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if min(numbers) < 0 or (last >= len(data) and 0 not in shape):  # flipped or padded
            return None
        return data.as_strided(shape, strides, int(data.storage_offset()) + first)

    def view(self, shape: Sequence[Size], strides: Sequence[Size], skip: Size = 0) -> Value:
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=self.offset + skip)

    def region(self, first: Size = 0, count: Size | None = None) -> Region:
        """Elements of the storage from `first`, a multiple of ALIGNED_ELEMENTS; by default all."""
        size = self.storage.bytes_for(self.storage.count if count is None else count)
        return Region(self.storage, first * self.format.bits // 8, size)


def dense_strides(shape: Sequence[Size], order: Sequence[int] | None = None) -> Shape:
    strides: list[Size] = [1] * len(shape)
    stride: Size = 1
    for dimension in reversed(range(len(shape)) if order is None else order):
        strides[dimension] = stride
        stride = stride * shape[dimension]
    return tuple(strides)


def empty(
    shape: Sequence[Size],
    dtype: torch.dtype,
    order: Sequence[int] | None = None,
    stored: Format | None = None,
) -> Value:
    storage = Storage(stored or format_of(dtype), product(shape))
    return Value(storage, dtype, tuple(shape), dense_strides(shape, order))


def empty_rows(shape: Sequence[Size], dtype: torch.dtype, stored: Format | None = None) -> Value:
    """Row-major, with each row padded to whole quads."""
    padded = empty([*shape[:-1], round_up(shape[-1], 4)], dtype, stored=stored)
    return padded.view(shape, padded.strides)


def writable_format(value: Value) -> Format:
    """For a copy of the value. Kernels read formats below 8 bits, and write none."""
    return value.format if value.format.bits >= 8 else format_of(value.dtype)


def constant(
    tensor: torch.Tensor, order: Sequence[int] | None = None, stored: Format | None = None
) -> Value:
    laid_out = tensor.detach() if order is None else tensor.detach().permute(tuple(order))
    data = laid_out.contiguous().reshape(-1)
    if data.dtype == torch.float64:
        data = within_float32(data)
    storage = Storage(stored or format_of(tensor.dtype), tensor.numel(), data)
    return Value(storage, tensor.dtype, tuple(tensor.shape), dense_strides(tensor.shape, order))


def compact(value: Value) -> Value:
    """Stores an integer constant in as few bits as its values need."""
    data = value.storage.data
    if data is None or data.is_meta or not value.format.is_integer:
        return value
    stored = narrowest_format(*integer_range(data))
    return replace(value, storage=Storage(stored, value.storage.count, data))


def compact_floats(value: Value) -> Value:
    """Stores a float constant, such as scales, in 16 bits if it loses nothing there."""
    data = value.storage.data
    if data is None or data.is_meta or not data.is_floating_point():
        return value
    for dtype in (torch.bfloat16, torch.half):
        if ((narrow := data.to(dtype)) == data).all():
            # A GPU decodes fp16 in one instruction, but may then flush a subnormal.
            is_normal = (narrow.abs() >= torch.finfo(dtype).tiny) | (narrow == 0)
            stored = HALF if dtype == torch.half and is_normal.all() else format_of(dtype)
            return replace(value, storage=Storage(stored, value.storage.count, narrow))
    return value


def spans(count: Size, length: int = BINDING_ELEMENTS) -> Iterator[tuple[int, Size]]:
    """Splits elements into (first, count) pieces. At run time the later ones may be empty."""
    for first in range(0, upper_bound(count), length):
        yield first, clamp(count - first, 0, length)
