"""Non-maximum suppression to a fixed count."""

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.suppression import Suppression


@lowers("vkq.non_maximum_suppression")
def non_maximum_suppression(
    graph: Graph,
    boxes: Value,
    scores: Value,
    classes: Value | None,
    count: int,
    most_overlap: float,
    least_score: float,
) -> Value:
    boxes = broadcast_to(graph, boxes, [*scores.shape, 4])
    classes = classes and broadcast_to(graph, classes, scores.shape)
    operation = Suppression(boxes, scores, classes, most_overlap, least_score)
    return graph.compute(operation, empty([scores.shape[0], count], torch.int64))
