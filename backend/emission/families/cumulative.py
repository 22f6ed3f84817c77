"""Running sums, products and extremes, a line to a thread. See cumulative.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.families.reduce import overflow_fault
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import at_most
from vkq.backend.ir.values import Value, spans
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.reduce import Cumulative, Reduction
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class Lines:
    views: dict[str, Value]  # the source and the target, both dense
    function: Reduction
    overflow_fault: int


@prepares(Cumulative)
def _prepare(emitter: Emitter, cumulative: Cumulative, result: Value) -> Iterator[Lines]:
    views = {"source": in_order(emitter, cumulative.source), "target": result}
    fault = overflow_fault(emitter, cumulative.function, cumulative.source.format.is_integer)
    yield Lines(views, cumulative.function, fault)


@candidate_for(Cumulative)
class CumulativeKernel(KernelFamily[Lines, int]):
    def configurations(self, problem: Lines, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: Lines, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            outer, length, inner = piece["source"].shape
            lines = outer * inner
            # Each dispatch goes on from the results that the one before it has written.
            for first, count in spans(length, MAX_LOOP):
                arguments: Arguments = {
                    **with_offset("source", piece["source"]),
                    **with_offset("target", piece["target"]),
                    "SOURCE_FORMAT": piece["source"].format,
                    "FUNCTION": problem.function,
                    "inner": divisor(inner),
                    "line_count": lines,
                    "length": length,
                    "first": first,
                    "end": count + first,
                    "fault": problem.overflow_fault,
                }
                threads = lines * at_most(1, count)
                yield launch(
                    "cumulative",
                    arguments,
                    threads=threads,
                    workgroup=workgroup,
                    cost=lines * count,
                )
