"""Products of many rows with a codebook of bytes. Tiles would look each weight up again and again.

One dispatch expands the layer's codes to int8 (expand_codes.comp), in memory that the next layer
uses again. matmul.comp then multiplies by those.
"""

from collections.abc import Iterator
from dataclasses import replace

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.families.tiled_matmul import TiledMatmul
from vkq.backend.emission.family import candidate_for
from vkq.backend.emission.matmul_launch import entry_arguments
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import at_most, upper_bound
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tiles import Tile
from vkq.backend.target.tuning import Tuning

_FEWEST_ROWS = 9
# These bound the memory that it takes, and leave out a language model's head.
_MOST_WEIGHTS, _MOST_COLUMNS = 1 << 25, 1 << 15
_WORKGROUP = 64


@candidate_for(Matmul)
class ExpandedCodebook(TiledMatmul):
    priority = 1

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[Tile]:
        matrix = problem.matrix
        if not (tuning.expands_codebooks and matrix and matrix.byte_codebook):
            return []
        if matrix.codes.numel() > _MOST_WEIGHTS or len(matrix.codes) > _MOST_COLUMNS:
            return []
        tiles = super().configurations(_expanded(problem), tuning)
        return [tile for tile in tiles if tile.arithmetic.is_integer]

    def guard(self, problem: MatmulProblem, tile: Tile) -> Guard:
        return Guard(at_most(_FEWEST_ROWS, problem.m), tile.features)

    def emit(self, problem: MatmulProblem, tile: Tile) -> Iterator[Dispatch]:
        words = upper_bound(problem.weights.storage.count)
        arguments: Arguments = {
            **entry_arguments(problem.matrix),
            "target": problem.expanded_weights,
            "weights": problem.weights,
            "quad_count": words // 4,
        }
        yield launch(
            "expand_codes", arguments, threads=words // 4, workgroup=_WORKGROUP, cost=3 * words
        )
        yield from super().emit(_expanded(problem), tile)


def _expanded(problem: MatmulProblem) -> MatmulProblem:
    return replace(problem, weights=problem.expanded_weights, is_expanded=True)
