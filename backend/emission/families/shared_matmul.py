"""Large products and convolutions, with their operands in shared memory: shared_matmul.comp."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Arguments, Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import dispatches
from vkq.backend.emission.matmul_loops import loop_over_k
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import at_most, upper_bound
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tiles import Tile
from vkq.backend.target.tuning import Tuning

# With less, most of a tile would be idle, or the barriers would cost more than they save.
FEWEST_ROWS = 24
FEWEST_COLUMNS = 32
_SHORTEST_SLAB = 16


def fills_a_tile(problem: MatmulProblem) -> bool:
    """A workgroup's columns share their source, so they cannot belong to several groups."""
    return problem.operation.groups == 1 and upper_bound(problem.packed_columns) >= FEWEST_COLUMNS


@candidate_for(Matmul)
class SharedMatmul(KernelFamily[MatmulProblem, Tile]):
    priority = 1

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[Tile]:
        tiles = problem.suitable(tuning.shared_tiles) if fills_a_tile(problem) else []
        return [each for each in tiles if _has_a_slab(problem, each)]

    def guard(self, problem: MatmulProblem, tile: Tile) -> Guard:
        return Guard(at_most(FEWEST_ROWS, problem.m), tile.arithmetic.feature)

    def emit(self, problem: MatmulProblem, tile: Tile) -> Iterator[Dispatch]:
        loop = loop_over_k(problem, tile)
        own: Arguments = {"SLAB_QUADS": loop.pass_k // 4, "TILE_M": tile.rows * tile.threads_m}
        return dispatches(f"shared_matmul{tile.arithmetic.suffix}", problem, tile, loop, own)


def _has_a_slab(problem: MatmulProblem, tile: Tile) -> bool:
    """A packet of 3-bit codes is 32 long, and as floats that would not fit in shared memory."""
    return _SHORTEST_SLAB <= loop_over_k(problem, tile).pass_k <= tile.unroll_k
