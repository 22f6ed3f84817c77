"""Maps the elements of a dense tensor to those of another. See index_map.glsl."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from vkq.backend.dispatch import Argument
from vkq.backend.sizes import Size, maximum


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

    def words(self) -> list[Size]:
        words: list[Size] = []
        divisor: Size = 1
        for extent, stride in reversed(self.axes):
            if stride != 0:
                words += [maximum(divisor, 1), maximum(extent, 1), stride, 0]
            divisor = divisor * extent
        return words

    def arguments(self) -> dict[str, Argument]:
        words = self.words()
        return {"TERMS": len(words) // 4, "terms": words}
