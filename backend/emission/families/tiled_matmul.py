"""Products and convolutions of any size, in register tiles. See matmul.comp."""

from collections.abc import Iterator
from dataclasses import replace

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import dispatches
from vkq.backend.emission.matmul_loops import loop_over_k
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.formats import Format, Kind
from vkq.backend.ir.sizes import ceil_div, lower_bound, upper_bound
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tiles import Arithmetic, Tile
from vkq.backend.target.tuning import Tuning

_TALL_M = 96
_SHORTEST_SLICE = 128  # of K. A shorter one would not pay for adding up the slices.


@candidate_for(Matmul)
class TiledMatmul(KernelFamily[MatmulProblem, Tile]):
    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[Tile]:
        if problem.operation.expert_rows:
            return []
        tiles = register_tiles(problem, tuning)
        if tuning.tall_tile and lower_bound(problem.m) >= _TALL_M:
            tiles = (tuning.tall_tile,)
        narrowed = (_narrowed(tile, problem) for tile in problem.suitable(tiles))
        return tuning.with_twins(_with_k_split(t, problem, tuning.busy_tiles) for t in narrowed)

    def guard(self, problem: MatmulProblem, tile: Tile) -> Guard:
        return Guard(features=tile.features)

    def emit(self, problem: MatmulProblem, tile: Tile) -> Iterator[Dispatch]:
        name = f"matmul{tile.arithmetic.suffix}"
        return dispatches(name, problem, tile, loop_over_k(problem, tile))


def register_tiles(problem: MatmulProblem, tuning: Tuning) -> tuple[Tile, ...]:
    """Returns the tuning's tiles for these weights, the best first."""
    matrix = problem.matrix
    if matrix and matrix.groups == 1:
        return tuning.ungrouped_tiles + tuning.matrix_tiles
    if matrix and matrix.format == Format(Kind.SIGNED, 4):
        return tuning.int4_tiles + tuning.matrix_tiles
    return tuning.matrix_tiles


def _narrowed(tile: Tile, problem: MatmulProblem) -> Tile:
    """Threads that would have no columns take more rows instead.

    A tile of one thread in M stays so: its rows are uniform, which a software driver loads faster.
    """
    n = upper_bound(problem.packed_columns)
    if problem.operation.groups > 1 or n <= 4:  # the next quad may lie in another group
        tile = replace(tile, columns=4)
    while tile.threads_m > 1 and tile.threads_n > 1 and n <= tile.columns * (tile.threads_n // 2):
        tile = replace(tile, threads_n=tile.threads_n // 2, threads_m=tile.threads_m * 2)
    return tile


def _with_k_split(tile: Tile, problem: MatmulProblem, busy_threads: int) -> Tile:
    """Where a small result would leave the device idle, threads share out K and not the rows."""
    tiles = ceil_div(problem.m, tile.rows) * ceil_div(problem.packed_columns, tile.columns)
    threads = upper_bound(tiles * (problem.source.shape[0] if problem.operation.groups == 1 else 1))
    while tile.arithmetic != Arithmetic.HALF and tile.threads_m > 1:
        split = replace(tile, threads_m=tile.threads_m // 2, split_k=tile.split_k * 2)
        has_work = split.split_k <= lower_bound(loop_over_k(problem, split).chunks)
        is_too_short = lower_bound(problem.k) < split.split_k * _SHORTEST_SLICE
        if threads * tile.split_k >= busy_threads or not has_work or is_too_short:
            break
        tile = split
    return tile
