"""Non-maximum suppression, with a workgroup for each image. See suppress.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import UNUSED
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.layouts import in_words
from vkq.backend.operations.suppression import Suppression
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class SuppressionProblem:
    operation: Suppression
    buffers: dict[str, Value]  # all dense, in 32 bits


@prepares(Suppression)
def _prepare(emitter: Emitter, task: Suppression, result: Value) -> Iterator[SuppressionProblem]:
    buffers = {
        "boxes": in_words(emitter, task.boxes),
        "scores": in_words(emitter, task.scores),
        "classes": in_words(emitter, task.classes) if task.classes else UNUSED,
        "keys": empty(task.scores.shape, torch.int32),
        "target": result,
    }
    yield SuppressionProblem(task, buffers)


@candidate_for(Suppression)
class SuppressionKernel(KernelFamily[SuppressionProblem, int]):
    def configurations(self, problem: SuppressionProblem, tuning: Tuning) -> list[int]:
        return [min(tuning.largest_row_team, 128)]

    def emit(self, problem: SuppressionProblem, workgroup: int) -> Iterator[Dispatch]:
        task = problem.operation
        (images, candidates), count = task.scores.shape, problem.buffers["target"].shape[1]
        arguments: Arguments = {
            **problem.buffers,
            "HAS_CLASSES": task.classes is not None,
            "image_count": images,
            "candidates": candidates,
            "kept_count": count,
            "most_overlap": task.most_overlap,
            "least_score": task.least_score,
        }
        cost = 8 * images * candidates * count
        yield launch(
            "suppress", arguments, threads=images * workgroup, workgroup=workgroup, cost=cost
        )
