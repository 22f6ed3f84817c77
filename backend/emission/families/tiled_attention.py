"""Attention for any number of queries, in register tiles of four queries by four keys."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.emission.attention_launch import QueryTeams, attention_dispatch, value_lanes
from vkq.backend.emission.attention_problem import AttentionProblem
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.operations.attention import Attention
from vkq.backend.target.tuning import Tuning

_SMALLEST_TEAM = 8


@candidate_for(Attention)
class TiledAttention(KernelFamily[AttentionProblem, QueryTeams]):
    def configurations(self, problem: AttentionProblem, tuning: Tuning) -> list[QueryTeams]:
        # With a thread for each quad of a value, a thread's sums are four by four too.
        team = min(max(value_lanes(problem.operation), _SMALLEST_TEAM), tuning.row_workgroup)
        return [
            QueryTeams(tuning.row_workgroup, team, keys=4, unrolled_quads=tuning.attention_quads)
        ]

    def emit(self, problem: AttentionProblem, teams: QueryTeams) -> Iterator[Dispatch]:
        return (attention_dispatch(problem.operation, teams, views) for views in problem.parts)
