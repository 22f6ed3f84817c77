"""A mixture of experts with many rows, as in a prompt. Rows with one expert share its weights.

One dispatch sorts the rows into tiles by their expert (group_rows.comp). A workgroup of matmul.comp
then gathers the rows of one tile.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.families.tiled_matmul import register_tiles
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import dispatches
from vkq.backend.emission.matmul_loops import loop_over_k
from vkq.backend.emission.matmul_problem import MatmulProblem, expert_columns
from vkq.backend.ir.sizes import Size, at_most, round_up, upper_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.limits import MAX_LOOP, MAX_WORKGROUP, USABLE_BINDING_BYTES
from vkq.backend.target.tiles import Arithmetic, Tile
from vkq.backend.target.tuning import Tuning

_FEWEST_ROWS_AN_EXPERT = 4  # on average. With fewer, most of a tile would be idle.
_MOST_EXPERTS = 1024  # whose counts lie in shared memory
_MOST_ROWS = 8 * MAX_LOOP  # one workgroup sorts them, and one thread of it writes an expert's tiles
_HEAD_WORDS = 4  # as in expert_tiles.glsl


@candidate_for(Matmul)
class GroupedExperts(KernelFamily[MatmulProblem, Tile]):
    priority = 4

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[Tile]:
        if not problem.operation.expert_rows or _expert_count(problem) > _MOST_EXPERTS:
            return []
        # Any row may belong to any tile, so all of them must fit in one binding.
        sizes = (upper_bound(each.storage.capacity) for each in (problem.source, problem.target))
        if max(sizes) > USABLE_BINDING_BYTES or upper_bound(_rows(problem)) > _MOST_ROWS:
            return []
        tiles = problem.suitable(register_tiles(problem, tuning))
        return [each for each in tiles if each.arithmetic != Arithmetic.HALF]

    def guard(self, problem: MatmulProblem, tile: Tile) -> Guard:
        fewest = _FEWEST_ROWS_AN_EXPERT * _expert_count(problem)
        return Guard(at_most(fewest, _rows(problem)), tile.arithmetic.feature)

    def emit(self, problem: MatmulProblem, tile: Tile) -> Iterator[Dispatch]:
        tile_rows = tile.rows * tile.threads_m
        # Each expert may leave one tile partly empty.
        tile_count = _rows(problem) // tile_rows + _expert_count(problem)
        table = empty([tile_count, _HEAD_WORDS + round_up(tile_rows, 4)], torch.int32)
        yield _grouping(problem, table, tile_rows)
        gathering = _by_tile(problem, table, tile_rows)
        name = f"matmul{tile.arithmetic.suffix}_experts"
        yield from dispatches(name, gathering, tile, loop_over_k(problem, tile))


def _rows(problem: MatmulProblem) -> Size:
    return problem.target.shape[0]


def _expert_count(problem: MatmulProblem) -> int:
    return expert_columns(problem.operation) // upper_bound(problem.packed_columns)


def _grouping(problem: MatmulProblem, table: Value, tile_rows: int) -> Dispatch:
    arguments: Arguments = {
        **with_offset("first_columns", problem.operand),
        "tiles": table,
        "EXPERTS": _expert_count(problem),
        "TILE_ROWS": tile_rows,
        "expert_columns": divisor(problem.packed_columns),
        "row_count": _rows(problem),
        "tile_count": table.shape[0],
        "entry_words": table.shape[1],
    }
    size = MAX_WORKGROUP
    return launch("group_rows", arguments, threads=size, workgroup=size, cost=table.count)


def _by_tile(problem: MatmulProblem, table: Value, tile_rows: int) -> MatmulProblem:
    """Returns the problem with a batch for each tile, which sees all the rows."""

    def for_each_tile(view: Value) -> Value:
        (rows, row_stride), _, *others = view.axes
        shape, strides = zip((table.shape[0], 0), (rows, row_stride), *others, strict=True)
        return view.view(shape, strides)

    target = for_each_tile(problem.target)
    return replace(
        problem,
        source=for_each_tile(problem.source),
        row_qparams=for_each_tile(problem.row_qparams) if problem.row_qparams else None,
        weights=for_each_tile(problem.weights),
        target=target,
        operand=table.view(target.shape, [table.shape[1], 0, 0, 0]),
        gathered_rows=tile_rows,
    )
