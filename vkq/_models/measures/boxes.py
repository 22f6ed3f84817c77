"""The measure of a detector: whether it finds the float model's objects, and no others."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from transformers.utils import ModelOutput

from vkq._models.measures.measure import Figures, Measure

_Found = Mapping[str, Tensor]  # an image's scores, labels and boxes


class _Likeness(NamedTuple):
    """Which boxes must be matched, and how closely."""

    least_score: float
    score_tolerance: float
    least_overlap: float


_FIGURES = {
    "matched_boxes": _Likeness(0.7, 0.1, 0.8),
    # A few photographs have few objects, so their doubtful boxes stand for harder images.
    "matched_doubtful_boxes": _Likeness(0.2, 0.05, 0.9),
}
_THRESHOLD = 0.15  # below which a box matches none of those


class Boxes(Measure):
    bounds: ClassVar = {"matched_boxes": 1.0, "matched_doubtful_boxes": 0.85}

    def __init__(self, processor: Any) -> None:
        self._processor = processor

    def figures(self, expected: Sequence[Any], actual: Sequence[Any]) -> Figures:
        """Returns the share of either model's boxes that the other one has too."""
        pairs = list(zip(map(self._found, expected), map(self._found, actual), strict=True))
        pairs += [(given, wanted) for wanted, given in pairs]
        figures = {}
        for name, likeness in _FIGURES.items():
            matches = torch.cat([_are_among(*pair, likeness) for pair in pairs])
            figures[name] = float(matches.float().mean()) if len(matches) else 1.0
        return figures

    def _found(self, result: Mapping[str, Tensor]) -> _Found:
        find = self._processor.post_process_object_detection
        found: _Found = find(ModelOutput(result), threshold=_THRESHOLD)[0]
        return found

    def features(self, result: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([result["logits"].softmax(-1).flatten(), result["pred_boxes"].flatten()])


def _are_among(own: _Found, other: _Found, likeness: _Likeness) -> Tensor:
    """Returns for each of its boxes whether the other has one of that label, place and score."""
    are_alike = own["labels"][:, None] == other["labels"]
    are_alike &= (own["scores"][:, None] - other["scores"]).abs() <= likeness.score_tolerance
    are_alike &= _overlaps(own["boxes"][:, None], other["boxes"]) >= likeness.least_overlap
    return are_alike.any(1)[own["scores"] >= likeness.least_score]


def _overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Returns the intersection over the union, of boxes that are given by two corners."""

    def area(near: Tensor, far: Tensor) -> Tensor:
        return (far - near).clamp(min=0).prod(-1)

    (near, far), (other_near, other_far) = first.split(2, -1), second.split(2, -1)
    shared = area(near.maximum(other_near), far.minimum(other_far))
    union = area(near, far) + area(other_near, other_far) - shared
    return torch.where(union > 0, shared / union, 1.0)
