"""Fits views into bindings, which hold 128 MiB at most."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import torch

from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, clamp, exact_quotient, lower, maximum, minimum, upper
from vkq.backend.ir.values import ALIGNED_ELEMENTS, Region, Value, constant
from vkq.backend.ir.views import narrow
from vkq.backend.target.limits import MAX_BINDING_BYTES

# For a slot that the kernel's variant never reads.
UNUSED = constant(torch.zeros(4))


@dataclass(frozen=True)
class Bound:
    region: Region
    offset: Size  # of the view, in elements from the start of the region
    last: Size  # the region's last element


def is_large(value: Value) -> bool:
    return value.storage.capacity > MAX_BINDING_BYTES


def is_part_of_large(value: Value) -> bool:
    """Such a view may span more than a binding where the dense tensor of a dry run did not."""
    return is_large(value) and not (value.has_order(range(value.rank)) or fits(value))


def _reach(size: Size, stride: Size) -> Size:
    return maximum(size - 1, 0) * (stride if lower(stride) >= 0 else 0 - stride)


def _span(value: Value) -> Size:
    return sum((_reach(*axis) for axis in value.axes), start=1) + ALIGNED_ELEMENTS + 4


def fits(value: Value) -> bool:
    return not is_large(value) or upper(value.storage.bytes_for(_span(value))) <= MAX_BINDING_BYTES


def bind(value: Value) -> Bound:
    total = value.storage.count
    if not is_large(value):
        return Bound(value.region(), value.offset, maximum(total - 1, 0))
    behind = sum((_reach(*axis) for axis in value.axes if lower(axis[1]) < 0), start=0)
    start = clamp(value.offset - behind, 0, total) // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
    count = minimum(_span(value), total - start)
    return Bound(value.region(start, count), value.offset - start, maximum(count - 1, 0))


def pieces(values: Sequence[Value], dimensions: Collection[int]) -> Iterator[list[Value]]:
    """Halves the views, which agree on `dimensions`, along those until each fits a binding."""
    misfit = next((value for value in values if not fits(value)), None)
    if misfit is None:
        yield list(values)
        return
    reaches = {d: upper(_reach(*misfit.axes[d])) for d in dimensions}
    whole = [axis for d, axis in enumerate(misfit.axes) if d not in dimensions]
    if not fits(misfit.view([size for size, _ in whole], [stride for _, stride in whole])):
        raise Unsupported("the kernel would need more than 128 MiB of one tensor at a time")
    dimension = max(reaches, key=reaches.__getitem__)
    size = misfit.shape[dimension]
    half = 1 << (upper(size) - 1).bit_length() - 1
    for first, count in [(0, minimum(size, half)), (half, maximum(size - half, 0))]:
        yield from pieces([narrow(value, dimension, first, count) for value in values], dimensions)


def is_multiple(size: Size, factor: int) -> bool:
    return exact_quotient(size, factor) is not None


def has_aligned_rows(value: Value) -> bool:
    """Whether the last dimension is contiguous and always starts at a whole quad."""
    starts = [value.offset, *(stride for size, stride in value.axes[:-1] if size != 1)]
    size, stride = value.axes[-1]
    return (size == 1 or stride == 1) and all(is_multiple(start, 4) for start in starts)
