"""Large int8 and fp16 products and convolutions on matrix units. See cooperative_matmul.comp."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Arguments, Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.codegen.reflection import is_built
from vkq.backend.emission.families.shared_matmul import FEWEST_ROWS, fills_a_tile
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import dispatches
from vkq.backend.emission.matmul_loops import KLoop, loop_over_k
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import at_most, is_multiple
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.features import Feature, MatrixType
from vkq.backend.target.tiles import Arithmetic, MatrixUnit, Tile
from vkq.backend.target.tuning import Tuning

_SUBGROUPS = 4  # in a workgroup
_MATRICES_ACROSS = 4  # a workgroup's tile, in M and in N


@candidate_for(Matmul)
class CooperativeMatmul(KernelFamily[MatmulProblem, MatrixUnit]):
    priority = 2

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[MatrixUnit]:
        if not (fills_a_tile(problem) and is_built("cooperative_matmul")):
            return []
        units = [each for each in tuning.matrix_units if problem.suitable([_tile(each)])]
        if problem.matrix and not problem.matrix.has_whole_zeros:  # integer sums subtract them
            units = [each for each in units if each.shape.operands != MatrixType.INT8]
        return [each for each in units if _loop(problem, each).pass_k % each.shape.k == 0]

    def guard(self, problem: MatmulProblem, unit: MatrixUnit) -> Guard:
        return Guard(
            at_most(FEWEST_ROWS, problem.m),
            Feature.COOPERATIVE_MATRIX | Feature.SUBGROUPS | _tile(unit).arithmetic.feature,
            subgroup_size=unit.subgroup_size,
            matrix=unit.shape,
        )

    def emit(self, problem: MatmulProblem, unit: MatrixUnit) -> Iterator[Dispatch]:
        loop, shape = _loop(problem, unit), unit.shape
        own: Arguments = {
            "SLAB_QUADS": loop.pass_k // 4,
            "ROUND_SLABS": _round_slabs(problem, unit, loop),
            "MATRIX_M": shape.m,
            "MATRIX_N": shape.n,
            "MATRIX_K": shape.k,
        }
        name = "cooperative_matmul" + "_half" * (shape.operands == MatrixType.FLOAT16)
        return dispatches(name, problem, _tile(unit), loop, own)


def _tile(unit: MatrixUnit) -> Tile:
    """As the threads share out the finished tile, to store it."""
    is_half = unit.shape.operands == MatrixType.FLOAT16
    threads_n = _MATRICES_ACROSS * unit.shape.n // 4
    threads_m = _SUBGROUPS * unit.subgroup_size // threads_n
    rows = _MATRICES_ACROSS * unit.shape.m // threads_m
    return Tile(
        Arithmetic.HALF if is_half else Arithmetic.SIGNED_DOT, rows, 4, threads_n, threads_m
    )


def _round_slabs(problem: MatmulProblem, unit: MatrixUnit, loop: KLoop) -> int:
    """Returns the most slabs that fit in a round, and of which K has a whole number."""
    slabs = problem.k // loop.pass_k
    most = unit.round_k // loop.pass_k
    return next((count for count in range(most, 1, -1) if is_multiple(slabs, count)), 1)


def _loop(problem: MatmulProblem, unit: MatrixUnit) -> KLoop:
    return loop_over_k(problem, _tile(unit), sums_in_half=False)
