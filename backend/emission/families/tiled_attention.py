"""Attention for any number of queries, in register tiles of four queries by four keys."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.emission.attention_launch import QueryTeams, attention_dispatch, prompt_teams
from vkq.backend.emission.attention_problem import AttentionProblem
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.operations.attention import Attention
from vkq.backend.target.tuning import Tuning


@candidate_for(Attention)
class TiledAttention(KernelFamily[AttentionProblem, QueryTeams]):
    def configurations(self, problem: AttentionProblem, tuning: Tuning) -> list[QueryTeams]:
        return [prompt_teams(problem.operation, tuning)]

    def emit(self, problem: AttentionProblem, teams: QueryTeams) -> Iterator[Dispatch]:
        return (attention_dispatch(problem.operation, teams, views) for views in problem.parts)
