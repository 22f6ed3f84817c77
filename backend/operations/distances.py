"""Distances between all pairs of rows."""

from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value


class Metric(IntEnum):
    """How the absolute differences of two rows are combined."""

    COUNT = 0  # of those that are not zero
    SUM = 1
    SQUARES = 2
    POWERS = 3
    LARGEST = 4


@dataclass(frozen=True)
class Distances(Operation):
    """[batches, rows, columns]. The root of a sum of squares or powers is left to be taken."""

    left: Value  # [batches, rows, length]
    right: Value  # [batches, columns, length]
    metric: Metric
    power: float
