"""Products and convolutions of any size. A thread uses each weight for a tile of several rows."""

from collections.abc import Iterator
from dataclasses import replace

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import Tiling, dispatches, tilings
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import lower_bound, upper_bound
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tuning import Tile, Tuning

_TALL_M = 96


@candidate_for(Matmul)
class TiledMatmul(KernelFamily[MatmulProblem, Tiling]):
    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[Tiling]:
        tile = tuning.tall_tile if lower_bound(problem.m) >= _TALL_M else tuning.matrix_tile
        return tilings(problem, _narrowed(tile, upper_bound(problem.packed_columns)))

    def guard(self, problem: MatmulProblem, tiling: Tiling) -> Guard:
        return Guard(features=tiling.features)

    def emit(self, problem: MatmulProblem, tiling: Tiling) -> Iterator[Dispatch]:
        return dispatches(problem, tiling)


def _narrowed(tile: Tile, n: int) -> Tile:
    """Threads that would have no columns take more rows instead.

    A tile of one thread in M stays so: its rows are uniform, which a software driver loads faster.
    """
    while tile.threads_m > 1 and tile.threads_n > 1 and n <= 4 * (tile.threads_n // 2):
        tile = replace(tile, threads_n=tile.threads_n // 2, threads_m=tile.threads_m * 2)
    return tile
