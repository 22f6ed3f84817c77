"""Non-maximum suppression."""

from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value


@dataclass(frozen=True)
class Suppression(Operation):
    """As vkq/_ops/suppression.py defines it. Gives [images, count] indices."""

    boxes: Value  # [images, candidates, 4]
    scores: Value  # [images, candidates], as are the classes
    classes: Value | None
    most_overlap: float
    least_score: float
