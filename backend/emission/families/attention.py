"""Attention with a running softmax, a few queries to a workgroup. See attention.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.arguments import NO_FORMAT, with_strides
from vkq.backend.emission.attention_problem import AttentionProblem
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.ir.sizes import at_most, ceil_div, power_of_two_at_least, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import permute
from vkq.backend.operations.attention import Attention
from vkq.backend.target.tuning import Tuning

_FEWEST_QUERIES = 4


@dataclass(frozen=True)
class QueryTile:
    queries: int  # per workgroup
    workgroup: int
    only_if_enough: bool = False  # for calls whose queries all fit in one tile


@candidate_for(Attention)
class RunningSoftmax(KernelFamily[AttentionProblem, QueryTile]):
    def configurations(self, problem: AttentionProblem, tuning: Tuning) -> list[QueryTile]:
        usual = QueryTile(tuning.attention_queries, tuning.row_team)
        small = QueryTile(_FEWEST_QUERIES, tuning.row_team, only_if_enough=True)
        return [small, usual] if usual.queries > small.queries else [usual]

    def guard(self, problem: AttentionProblem, tile: QueryTile) -> Guard:
        if tile.only_if_enough:
            return Guard(at_most(problem.queries_per_key_head, tile.queries))
        return Guard()

    def emit(self, problem: AttentionProblem, tile: QueryTile) -> Iterator[Dispatch]:
        return (_dispatch(problem.operation, tile, views) for views in problem.parts)


def _dispatch(attention: Attention, tile: QueryTile, views: dict[str, Value]) -> Dispatch:
    batch, key_heads, group, tokens, width = views["query"].shape
    keys, value_quads = attention.key.shape[2], ceil_div(attention.value.shape[3], 4)
    value_lanes = min(tile.workgroup, power_of_two_at_least(upper_bound(value_quads)))
    tiles = ceil_div(tokens * group, tile.queries)
    first_token = views["tokens"].offset
    arguments: Arguments = {
        "SLOT_QUADS": tile.queries // 4,
        "VALUE_LANES": value_lanes,
        "OWNED": ceil_div(upper_bound(value_quads), value_lanes),
        "KEY_FORMAT": views["key"].format,
        "VALUE_FORMAT": views["value"].format,
        "MASK_FORMAT": views["mask"].format if attention.mask else NO_FORMAT,
        "tiles": [*divisor(tiles), *divisor(key_heads)],
        "group_heads": divisor(group),
        "batch_count": batch,
        "token_count": tokens,
        "key_count": keys if attention.key_count is None else attention.key_count,
        "key_width": width // 4,
        "value_width": value_quads,
        "mask_key_stride": views["mask"].strides[4],
        "horizon": keys if attention.horizon is None else attention.horizon + first_token,
        "scale": attention.scale,
    }
    # The kernel takes the strides of a batch, a head, and a token or a key.
    for name in ("query", "mask", "ranges", "target"):
        arguments |= with_strides(name, permute(views[name], [0, 2, 3, 1, 4]))
    for name in ("key", "value"):
        arguments |= with_strides(name, permute(views[name], [0, 1, 4, 2, 3, 5]))
    return launch(
        "attention",
        arguments,
        threads=batch * key_heads * tiles * tile.workgroup,
        workgroup=tile.workgroup,
        cost=batch * key_heads * group * tokens * keys * width // 16,
    )
