"""Products with few rows, such as a decoder's for one token, or an expert's. See matmul.comp.

Each weight is used once, so memory sets the pace. A thread takes a row or two, and split-K gives
the device enough threads.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import dispatches
from vkq.backend.emission.matmul_loops import loop_over_k
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import at_most, upper_bound
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.features import Feature
from vkq.backend.target.tiles import Tile
from vkq.backend.target.tuning import Tuning

_THREADS_FOR_A_LINE = 4  # they load 64 bytes of weights together


@dataclass(frozen=True)
class FewRows:
    tile: Tile
    max_m: int
    shuffles: bool


@candidate_for(Matmul)
class MatrixVector(KernelFamily[MatmulProblem, FewRows]):
    priority = 3

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[FewRows]:
        found, has_experts = [], problem.operation.expert_rows is not None
        for tile in tuning.with_twins(problem.suitable(tuning.vector_tiles)):
            tile = _with_enough_threads(problem, tile, tuning.busy_threads)
            max_m = tuning.vector_rows * tile.rows
            if tuning.shuffles and tile.split_k > 1 and not (has_experts or tile.reads_texels):
                found.append(FewRows(tile, max_m, shuffles=True))
            found.append(FewRows(tile, max_m, shuffles=False))
        return found

    def guard(self, problem: MatmulProblem, few: FewRows) -> Guard:
        subgroups = Feature.SUBGROUPS if few.shuffles else Feature.NONE
        return Guard(at_most(problem.m, few.max_m), few.tile.features | subgroups)

    def emit(self, problem: MatmulProblem, few: FewRows) -> Iterator[Dispatch]:
        variant = "_experts" if problem.operation.expert_rows else "_shuffle" * few.shuffles
        name = f"matmul{few.tile.arithmetic.suffix}{variant}"
        return dispatches(name, problem, few.tile, loop_over_k(problem, few.tile))


def _with_enough_threads(problem: MatmulProblem, tile: Tile, busy_threads: int) -> Tile:
    """Where columns are few, a workgroup takes fewer of them and splits K further."""
    column_threads = -(-upper_bound(problem.packed_columns) // tile.columns)
    chunks = upper_bound(loop_over_k(problem, tile).chunks)
    while column_threads * tile.split_k < busy_threads and tile.split_k * 2 <= chunks:
        if tile.threads_n <= min(_THREADS_FOR_A_LINE, column_threads):
            break
        tile = replace(tile, threads_n=tile.threads_n // 2, split_k=tile.split_k * 2)
    return tile
