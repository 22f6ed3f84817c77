"""Distances between rows, four to a thread. See distances.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import ceil_div
from vkq.backend.ir.values import Value
from vkq.backend.operations.distances import Distances
from vkq.backend.operations.layouts import in_words
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class DistanceProblem:
    operation: Distances
    views: dict[str, Value]  # left, right and the target, all dense


@prepares(Distances)
def _prepare(emitter: Emitter, distances: Distances, result: Value) -> Iterator[DistanceProblem]:
    left, right = in_words(emitter, distances.left), in_words(emitter, distances.right)
    yield DistanceProblem(distances, {"left": left, "right": right, "target": result})


@candidate_for(Distances)
class DistanceKernel(KernelFamily[DistanceProblem, int]):
    def configurations(self, problem: DistanceProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: DistanceProblem, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            (batches, rows, columns), length = piece["target"].shape, piece["left"].shape[2]
            threads = batches * rows * ceil_div(columns, 4)
            arguments: Arguments = {
                **with_offset("left", piece["left"]),
                **with_offset("right", piece["right"]),
                **with_offset("target", piece["target"]),
                "METRIC": problem.operation.metric,
                "column_quads": divisor(ceil_div(columns, 4)),
                "rows": divisor(rows),
                "thread_count": threads,
                "columns": columns,
                "length": length,
                "exponent": problem.operation.power,
            }
            cost = piece["target"].count * length
            yield launch("distances", arguments, threads=threads, workgroup=workgroup, cost=cost)
