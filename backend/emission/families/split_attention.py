"""Attention for one token or a few. Their queries would leave a GPU idle, so the keys are split.

A workgroup attends to its share of the keys (attention.comp), and a second dispatch merges the
shares (merge_splits.comp).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.attention_launch import QueryTeams, attention_dispatch, prompt_teams
from vkq.backend.emission.attention_problem import AttentionProblem
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.row_results import RowTeams, bound_rows, row_results
from vkq.backend.ir.sizes import Size, at_most, ceil_div, clamp, maximum, minimum, upper_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import narrow, permute, select, split
from vkq.backend.operations.attention import Attention, TokenAttention
from vkq.backend.target.limits import USABLE_BINDING_BYTES
from vkq.backend.target.tuning import Tuning

_FEWEST_SPLIT_KEYS = 32  # as in attention.comp
_MOST_SPLITS = 32  # the merge reads them four at a time
_LONG_CACHE = 256  # keys. With fewer, splitting pays only for a single token.
_TOKENS_FIRST = [0, 2, 1, 3]


@dataclass(frozen=True)
class Splitting:
    teams: QueryTeams
    workgroups: int  # to aim for
    merging: RowTeams
    most_tokens: int = 1


@candidate_for(Attention, TokenAttention)
class SplitAttention(KernelFamily[AttentionProblem, Splitting]):
    priority = 1

    def configurations(self, problem: AttentionProblem, tuning: Tuning) -> list[Splitting]:
        teams = QueryTeams(
            tuning.row_workgroup, tuning.row_workgroup, tuning.token_keys, tuning.attention_quads
        )
        # A quad of the merge is much work, so each gets a thread where there are enough.
        columns = _heads_in_a_row(problem) * problem.operation.value.shape[3]
        merging = RowTeams.of(tuning, columns, thread_quads=1)
        for_one = Splitting(teams, tuning.token_workgroups, merging)
        if problem.token:
            return [for_one]
        found = [for_one]
        if _leaves_device_idle(problem, tuning):
            several = prompt_teams(problem.operation, tuning)
            found.append(Splitting(several, 2 * for_one.workgroups, merging, tuning.few_tokens))
        return [each for each in found if _fits_bindings(problem, each)]

    def guard(self, problem: AttentionProblem, splitting: Splitting) -> Guard:
        return Guard(at_most(problem.operation.query.shape[2], splitting.most_tokens))

    def emit(self, problem: AttentionProblem, splitting: Splitting) -> Iterator[Dispatch]:
        (views,), attention, teams = problem.parts, problem.operation, splitting.teams
        splits = _splits(problem, splitting)
        if splits == 1 and not problem.token:
            yield attention_dispatch(attention, teams, views)
            return
        partials = _partials(problem, splitting)
        key_heads, group = views["query"].shape[1:3]
        first_split = permute(select(partials, 3, 0), _TOKENS_FIRST)
        into_partials = views | {"target": split(first_split, 1, key_heads, group)}
        into_partials["query"] = narrow(views["query"], 3, 0, partials.shape[1])
        yield attention_dispatch(attention, teams, into_partials, splits, problem.appending)
        yield _merge(problem, partials, splitting.merging)


def _leaves_device_idle(problem: AttentionProblem, tuning: Tuning) -> bool:
    """Returns whether a few tokens would have few workgroups, each with many keys."""
    batch, key_heads, keys, _ = problem.operation.key.shape
    has_few = upper_bound(batch * key_heads) < tuning.token_workgroups
    return tuning.few_tokens > 1 and has_few and upper_bound(keys) >= _LONG_CACHE


def _fits_bindings(problem: AttentionProblem, splitting: Splitting) -> bool:
    is_small = _partials(problem, splitting).storage.capacity < USABLE_BINDING_BYTES
    return is_small and len(problem.parts) == 1


def _tokens(problem: AttentionProblem, splitting: Splitting) -> Size:
    return minimum(problem.operation.query.shape[2], splitting.most_tokens)


def _splits(problem: AttentionProblem, splitting: Splitting) -> Size:
    batch, heads = problem.operation.query.shape[:2]
    key_heads, keys = problem.operation.key.shape[1:3]
    queries = heads // key_heads * splitting.most_tokens
    unsplit = maximum(batch * key_heads * ceil_div(queries, splitting.teams.queries), 1)
    most = min(max(upper_bound(keys) // _FEWEST_SPLIT_KEYS, 1), _MOST_SPLITS)
    for_the_new_key = 1 if problem.appending else 0
    return clamp(ceil_div(splitting.workgroups, unsplit), 1, most) + for_the_new_key


def _partials(problem: AttentionProblem, splitting: Splitting) -> Value:
    """[batch, tokens, heads, splits, the sums and a quad of statistics]"""
    batch, heads = problem.operation.query.shape[:2]
    tokens, splits = _tokens(problem, splitting), _splits(problem, splitting)
    quads = ceil_div(problem.operation.value.shape[3], 4) + 1
    return empty([batch, tokens, heads, splits, 4 * quads], torch.float32)


def _heads_in_a_row(problem: AttentionProblem) -> Size:
    """A row of the merge is a whole token where that is quantized, and else one head."""
    return problem.operation.query.shape[1] if problem.token and problem.token.quantization else 1


def _merge(problem: AttentionProblem, partials: Value, teams: RowTeams) -> Dispatch:
    batch, tokens, heads, splits, length = partials.shape
    if problem.token and problem.token.quantization:  # a row is a token
        results = [narrow(each, 0, 0, batch) for each in problem.results]
        views, arguments = row_results(results, problem.token.quantization, writes_floats=False)
    else:  # a row is a head, and the result has its tokens before its heads too
        (result,) = problem.results
        by_head = result.view([batch * tokens * heads, result.shape[3]], [result.strides[1], 1])
        views, arguments = row_results([by_head], None, writes_floats=True)
    row_length = _heads_in_a_row(problem) * splits * length
    views["partials"] = partials.view([views["floats"].shape[0], row_length], [row_length, 1])
    own: Arguments = {
        "value_quads": divisor(length // 4 - 1),
        "splits": splits,
        "overflow_fault": problem.overflow_fault,
    }
    return launch(
        "merge_splits",
        arguments | bound_rows(views, teams) | own,
        threads=views["floats"].shape[0] * teams.team,
        workgroup=teams.workgroup,
        cost=partials.count,
    )
