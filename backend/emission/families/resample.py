"""One pass of an antialiased resize, with a thread for each element. See resample.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.values import Value
from vkq.backend.operations.resample import Resample
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class ResampleProblem:
    operation: Resample
    target: Value


@prepares(Resample)
def _prepare(_emitter: Emitter, resample: Resample, result: Value) -> Iterator[ResampleProblem]:
    yield ResampleProblem(resample, result)


@candidate_for(Resample)
class ResampleKernel(KernelFamily[ResampleProblem, int]):
    def configurations(self, problem: ResampleProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: ResampleProblem, workgroup: int) -> Iterator[Dispatch]:
        resample = problem.operation
        untouched = [d for d in range(4) if d != resample.dimension]
        for piece in pieces({"source": resample.source, "target": problem.target}, untouched):
            source, target = piece["source"], piece["target"]
            _, channels, height, width = target.shape
            arguments: Arguments = {
                **with_offset("source", source),
                **with_offset("target", target),
                "SOURCE_FORMAT": source.format,
                "ALONG_WIDTH": resample.dimension == 3,
                "IS_CUBIC": resample.is_cubic,
                "GIVES_BYTES": resample.gives_bytes,
                "source_strides": source.strides,
                "target_strides": target.strides,
                "width": divisor(width),
                "height": divisor(height),
                "channels": divisor(channels),
                "thread_count": target.count,
                "source_length": source.shape[resample.dimension],
                "step_bits": resample.step_bits,
            }
            cost = 2 * (source.count + target.count)
            yield launch(
                "resample", arguments, threads=target.count, workgroup=workgroup, cost=cost
            )
