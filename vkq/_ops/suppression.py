"""Greedy non-maximum suppression, with a result of a fixed size."""

import torch
from torch import Tensor


@torch.library.custom_op("vkq::non_maximum_suppression", mutates_args=())
def non_maximum_suppression(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    count: int,
    most_overlap: float,
    least_score: float,
) -> Tensor:
    """For [images, candidates] scores, returns [images, count] indices. -1 stands for no box."""
    kept = torch.full((len(scores), count), -1)
    for image, own_scores in enumerate(scores.float()):
        own_boxes = boxes[image].float()
        (left,) = (own_scores > least_score).nonzero(as_tuple=True)
        left = left[own_scores[left].argsort(descending=True, stable=True)]
        for place in range(count):
            if len(left) == 0:
                break
            best, left = left[0], left[1:]
            is_struck = _overlaps(own_boxes[best], own_boxes[left]) > most_overlap
            if classes is not None:
                is_struck &= classes[image, left] == classes[image, best]
            kept[image, place], left = best, left[~is_struck]
    return kept


def _overlaps(box: Tensor, others: Tensor) -> Tensor:
    """Returns each intersection over its union."""
    sides = torch.minimum(box[2:], others[:, 2:]) - torch.maximum(box[:2], others[:, :2])
    both = sides.clamp(min=0).prod(1)
    return both / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - both)


@non_maximum_suppression.register_fake
def _indices_like(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, count: int, *_: object
) -> Tensor:
    return scores.new_empty(scores.shape[0], count, dtype=torch.int64)
