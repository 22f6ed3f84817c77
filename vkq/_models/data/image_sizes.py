"""Finds the sizes of the images that a processor gives, or makes it give one size."""

from collections.abc import Callable
from math import gcd
from typing import Any, TypeAlias

from PIL import Image
from torch import Tensor
from torch.export import Dim

Sides: TypeAlias = tuple[int, int]  # the height and the width
Prepare: TypeAlias = Callable[[Image.Image], Tensor]

# Of the images that are tried. The last is a phone's screen, and the others find the sides' step.
_PROPORTIONS = (1.0, 1.09, 1.19, 1.31, 1.43, 1.57, 1.73, 1.97, 20 / 9)
_SHORTEST_PROBES = (45, 243, 459, 1215)  # their shorter sides
_SMALLEST_SIDE = 64  # that a file with several sizes takes


def sizes_from(prepare: Prepare) -> set[Sides] | None:
    """Returns the sizes that some images get, or None if they grow with the image without end."""

    def size_for(height: int, width: int) -> Sides:
        *_, rows, columns = prepare(Image.new("RGB", (width, height))).shape
        return rows, columns

    tried = [(side, int(side * each)) for side in _SHORTEST_PROBES for each in _PROPORTIONS]
    sizes = {size_for(*each) for each in tried} | {size_for(*reversed(tried[-1]))}
    largest = 2 * _SHORTEST_PROBES[-1]
    return None if min(size_for(largest, largest)) >= largest else sizes


def dynamic_sides(sizes: set[Sides]) -> dict[int, Any]:
    """Returns the dynamic dimensions of pixels of any such size: multiples of their common step."""
    sides = [side for size in sizes for side in size]
    step = gcd(*sides)
    least, most = max(min(_SMALLEST_SIDE, *sides) // step, 2), max(sides) // step
    dimensions = Dim("height", min=least, max=most), Dim("width", min=least, max=most)
    return {axis: step * each if step > 1 else each for axis, each in enumerate(dimensions, 2)}


def set_size(processor: Any, own: Sides | None, wanted: Sides) -> None:
    """Makes the processor give the wanted size. `own` is the one size that it gives now, if any."""
    size, (height, width) = getattr(processor, "size", None), wanted
    if size is None:
        return  # it resizes nothing, so the caller must bring images of that size
    if own is None or size.get("shortest_edge") is None:
        margin = size["height"] / own[0] if own and size.get("height") else 1  # that a crop takes
        processor.size = type(size)(height=round(height * margin), width=round(width * margin))
    else:
        processor.size = type(size)(shortest_edge=max(wanted) * size["shortest_edge"] // min(own))
    if getattr(processor, "crop_size", None):
        processor.crop_size = type(size)(height=height, width=width)
    if hasattr(processor, "keep_aspect_ratio"):
        processor.keep_aspect_ratio = False
