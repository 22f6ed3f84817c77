"""Fits views into bindings, which hold 128 MiB at most."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import (
    Size,
    clamp,
    lower_bound,
    maximum,
    minimum,
    power_of_two_at_least,
    upper_bound,
)
from vkq.backend.ir.values import ALIGNED_ELEMENTS, Region, Value, constant
from vkq.backend.ir.views import narrow, permute
from vkq.backend.target.limits import MAX_BINDING_BYTES

# For a slot that the kernel's variant never reads.
UNUSED = constant(torch.zeros(4))


def unused_view(shape: Sequence[Size]) -> Value:
    """For such a slot, where it is cut into pieces along with views of this shape."""
    return UNUSED.view(shape, [0] * len(shape))


@dataclass(frozen=True)
class Bound:
    """A view as a kernel gets it."""

    region: Region
    offset: Size  # of the view, in elements from the start of the region
    last: Size  # the region's last element


def is_large(value: Value) -> bool:
    return value.storage.capacity > MAX_BINDING_BYTES


def is_part_of_large(value: Value) -> bool:
    """Such a view may span more than a binding where the dense tensor of a dry run did not."""
    return is_large(value) and not (value.has_order(range(value.rank)) or fits(value))


def _reach(size: Size, stride: Size) -> Size:
    return maximum(size - 1, 0) * (stride if lower_bound(stride) >= 0 else 0 - stride)


def _span(value: Value) -> Size:
    """The elements that a binding must cover, with room to align its start and to end on a quad."""
    return sum((_reach(*axis) for axis in value.axes), start=1) + ALIGNED_ELEMENTS + 4


def fits(value: Value) -> bool:
    return (
        not is_large(value)
        or upper_bound(value.storage.bytes_for(_span(value))) <= MAX_BINDING_BYTES
    )


def bind(value: Value) -> Bound:
    """The whole storage if that fits a binding, or else the part that the view spans."""
    total = value.storage.count
    if not is_large(value):
        return Bound(value.region(), value.offset, maximum(total - 1, 0))
    behind = sum((_reach(*axis) for axis in value.axes if lower_bound(axis[1]) < 0), start=0)
    start = clamp(value.offset - behind, 0, total) // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
    count = minimum(_span(value), total - start)
    return Bound(value.region(start, count), value.offset - start, maximum(count - 1, 0))


def pieces(views: Mapping[str, Value], dimensions: Collection[int]) -> Iterator[dict[str, Value]]:
    """Halves the views, which agree on `dimensions`, along those until each fits a binding."""
    misfit = next((view for view in views.values() if not fits(view)), None)
    if misfit is None:
        yield dict(views)
        return
    if not can_be_cut(misfit, dimensions):
        raise Unsupported("the kernel would need more than 128 MiB of one tensor at a time")
    widest = max(dimensions, key=lambda d: upper_bound(_reach(*misfit.axes[d])))
    size = misfit.shape[widest]
    half = power_of_two_at_least(upper_bound(size)) // 2
    for first, count in [(0, minimum(size, half)), (half, maximum(size - half, 0))]:
        halved = {name: narrow(view, widest, first, count) for name, view in views.items()}
        yield from pieces(halved, dimensions)


def can_be_cut(view: Value, dimensions: Collection[int]) -> bool:
    """Whether cuts along these dimensions alone can make it fit."""
    return fits(permute(view, [d for d in range(view.rank) if d not in dimensions]))
