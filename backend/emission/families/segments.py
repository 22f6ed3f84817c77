"""Reduces segments of values, an element of the result to a thread. See segments.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.families.reduce import overflow_fault
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value
from vkq.backend.operations.layouts import in_order, in_words
from vkq.backend.operations.sorting import ReduceSegments
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class Segments:
    arguments: Arguments
    threads: Size
    cost: Size


@prepares(ReduceSegments)
def _prepare(emitter: Emitter, segments: ReduceSegments, result: Value) -> Iterator[Segments]:
    base, values = in_order(emitter, segments.base), in_order(emitter, segments.values)
    _, places, inner = base.shape
    arguments: Arguments = {
        "FUNCTION": segments.function,
        "BASE_FORMAT": base.format,
        "VALUES_FORMAT": values.format,
        "base": base,
        "values": values,
        "order": in_words(emitter, segments.order),
        "starts": in_words(emitter, segments.starts),
        "target": result,
        "inner": divisor(inner),
        "places": divisor(places),
        "count": base.count,
        "value_count": values.shape[1],
        "includes_base": segments.includes_base,
        "index_fault": emitter.fault("an index is negative, or is not below the size of {}"),
        "overflow_fault": overflow_fault(emitter, segments.function, base.format.is_integer),
    }
    yield Segments(arguments, base.count, base.count + values.count)


@candidate_for(ReduceSegments)
class SegmentKernel(KernelFamily[Segments, int]):
    def configurations(self, problem: Segments, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: Segments, workgroup: int) -> Iterator[Dispatch]:
        threads, cost = problem.threads, problem.cost
        yield launch("segments", problem.arguments, threads=threads, workgroup=workgroup, cost=cost)
