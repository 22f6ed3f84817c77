"""Finds the keys that each row of a mask shows, a row to a workgroup. See mask_range.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.values import Value
from vkq.backend.operations.attention import MaskRanges
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class MaskProblem:
    views: dict[str, Value]
    hiding_gap: float


@prepares(MaskRanges)
def _prepare(_emitter: Emitter, operation: MaskRanges, result: Value) -> Iterator[MaskProblem]:
    yield MaskProblem({"mask": operation.mask, "ranges": result}, operation.hiding_gap)


@candidate_for(MaskRanges)
class MaskRangeKernel(KernelFamily[MaskProblem, int]):
    def configurations(self, problem: MaskProblem, tuning: Tuning) -> list[int]:
        return [tuning.row_workgroup]

    def emit(self, problem: MaskProblem, team: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            mask = piece["mask"]
            (rows, row_stride), (keys, key_stride) = mask.axes
            arguments: Arguments = {
                **with_offset("mask", mask),
                **with_offset("ranges", piece["ranges"]),
                "MASK_FORMAT": mask.format,
                "row_count": rows,
                "key_count": keys,
                "row_stride": row_stride,
                "key_stride": key_stride,
                "hiding_gap": problem.hiding_gap,
            }
            threads = rows * team
            yield launch("mask_range", arguments, threads=threads, workgroup=team, cost=mask.count)
