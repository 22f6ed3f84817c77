"""Sums, products and extremes along one axis, whole or running."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.values import Value
from vkq.backend.operations.epilogue import WithEpilogue


class Reduction(IntEnum):
    SUM = 0
    PRODUCT = 1
    MAXIMUM = 2
    MINIMUM = 3


@dataclass(frozen=True)
class Reduce(WithEpilogue):
    source: Value  # [rows, columns, length]
    function: Reduction
    scaling: tuple[float, float] | None = None  # if the source holds codes

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        yield from super().shapes_that_agree(*results)
        yield self.source.shape[:2], results[0].shape


@dataclass(frozen=True)
class Cumulative(Operation):
    source: Value  # [outer, length, inner]
    function: Reduction
