"""Launches attention.comp with given teams. The families choose them."""

from dataclasses import dataclass
from math import gcd

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import NO_FORMAT, with_strides
from vkq.backend.ir.formats import HALF
from vkq.backend.ir.sizes import Size, ceil_div, power_of_two_at_least, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import has_aligned_rows, permute
from vkq.backend.operations.attention import Attention
from vkq.backend.target.tuning import Tuning

SLOTS = 4  # the queries of a team
_SMALLEST_TEAM = 8


@dataclass(frozen=True)
class QueryTeams:
    workgroup: int
    team: int
    keys: int  # that a thread scores in each tile
    unrolled_quads: int

    @property
    def queries(self) -> int:
        """Of a workgroup."""
        return SLOTS * self.workgroup // self.team


def value_lanes(attention: Attention) -> int:
    """The threads that it takes to give each quad of a value its own."""
    return power_of_two_at_least(upper_bound(ceil_div(attention.value.shape[3], 4)))


def prompt_teams(attention: Attention, tuning: Tuning) -> QueryTeams:
    """A thread for each quad of a value makes a thread's sums four by four, like its scores."""
    team = min(max(value_lanes(attention), _SMALLEST_TEAM), tuning.row_workgroup)
    return QueryTeams(tuning.row_workgroup, team, keys=4, unrolled_quads=tuning.attention_quads)


def attention_dispatch(
    attention: Attention,
    teams: QueryTeams,
    views: dict[str, Value],
    splits: Size | None = None,
    appending: Arguments | None = None,
) -> Dispatch:
    """With `splits`, each row of the target is followed by those of the query's other splits."""
    batch, key_heads, group, tokens, width = views["query"].shape
    keys, value_quads = attention.key.shape[2], ceil_div(attention.value.shape[3], 4)
    key_quads, lanes = upper_bound(width) // 4, min(teams.team, value_lanes(attention))
    tiles = ceil_div(tokens * group, teams.queries)
    unrolled_quads = gcd(key_quads, teams.unrolled_quads)
    has_aligned_halves = views["key"].format == HALF and has_aligned_rows(views["key"], 8)
    first_token = views["tokens"].offset
    arguments: Arguments = {
        "TEAM": teams.team,
        "KEYS": teams.keys,
        "VALUE_LANES": lanes,
        "OWNED": ceil_div(upper_bound(value_quads), lanes),
        "KEY_QUADS": key_quads,
        "UNROLLED_QUADS": unrolled_quads,
        "PAIRS_QUADS": unrolled_quads % 2 == 0 and has_aligned_halves,
        "SPLITS_KEYS": splits is not None,
        "MASK_FORMAT": views["mask"].format if attention.mask else NO_FORMAT,
        "tiles": [*divisor(tiles), *divisor(key_heads)],
        "group_heads": divisor(group),
        "splits": divisor(1 if splits is None else splits),
        "batch_count": batch,
        "token_count": tokens,
        "key_count": keys if attention.key_count is None else attention.key_count,
        "value_width": value_quads,
        "mask_key_stride": views["mask"].strides[4],
        "horizon": keys if attention.horizon is None else attention.horizon + first_token,
        "scale": attention.scale,
    }
    for name in ("query", "key", "value", "target"):
        arguments[f"{name.upper()}_FORMAT"] = views[name].format
    # The kernel takes the strides of a batch, a head, and a token or a key.
    for name in ("query", "mask", "ranges", "target"):
        arguments |= with_strides(name, permute(views[name], [0, 2, 3, 1, 4]))
    for name in ("key", "value"):
        arguments |= with_strides(name, permute(views[name], [0, 1, 4, 2, 3, 5]))
    return launch(
        "attention_append" if appending else "attention",
        arguments | (appending or {}),
        threads=batch * key_heads * tiles * (1 if splits is None else splits) * teams.workgroup,
        workgroup=teams.workgroup,
        cost=batch * key_heads * group * tokens * keys * width // 16,
    )
