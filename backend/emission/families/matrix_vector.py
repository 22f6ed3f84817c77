"""Products with few rows, such as a decoder's for one token.

Each weight is used once, so memory sets the pace. A thread takes one row, and split-K gives the
device enough threads.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.matmul_launch import Tiling, dispatches, tilings
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import at_most
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class FewRows:
    tiling: Tiling
    max_m: int


@candidate_for(Matmul)
class MatrixVector(KernelFamily[MatmulProblem, FewRows]):
    priority = 1

    def configurations(self, problem: MatmulProblem, tuning: Tuning) -> list[FewRows]:
        return [FewRows(each, tuning.vector_rows) for each in tilings(problem, tuning.vector_tile)]

    def guard(self, problem: MatmulProblem, few: FewRows) -> Guard:
        return Guard(at_most(problem.m, few.max_m), few.tiling.features)

    def emit(self, problem: MatmulProblem, few: FewRows) -> Iterator[Dispatch]:
        return dispatches(problem, few.tiling)
