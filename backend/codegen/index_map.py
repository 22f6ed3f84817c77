"""Maps the elements of a dense tensor to those of another. See index_map.glsl."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.ir.sizes import Size, maximum


class Axis(NamedTuple):
    extent: Size
    stride: Size  # in the other tensor


@dataclass(frozen=True)
class IndexMap:
    axes: tuple[Axis, ...]  # outermost first

    @staticmethod
    def of(axes: Iterable[tuple[Size, Size]]) -> "IndexMap":
        """Merges neighbouring axes where it can, since each costs the kernel a division."""
        merged: list[Axis] = []
        for extent, stride in axes:
            if extent == 1:
                continue
            if merged and merged[-1].stride == stride * extent:
                extent = merged.pop().extent * extent
            merged.append(Axis(extent, stride))
        return IndexMap(tuple(merged))

    def arguments(self) -> Arguments:
        # The outermost axes add nothing if their stride is 0, and no digit inside them needs them.
        needed = list(dropwhile(lambda axis: axis.stride == 0, self.axes))
        words = [word for extent, stride in needed[::-1] for word in (*divisor(extent), stride, 0)]
        return {"AXES": len(needed), "axes": words}


def divisor(size: Size) -> tuple[Size, Size]:
    """A number and its reciprocal in fixed point, as divide.glsl takes them."""
    return maximum(size, 1), 0xFFFF_FFFF // maximum(size, 1)
