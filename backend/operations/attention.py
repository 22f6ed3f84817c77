"""Scaled dot-product attention. See attention.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import UNUSED, bind, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.builder import Choice, PlanBuilder
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Size, at_most, ceil_div, product, upper
from vkq.backend.ir.terms import coordinate
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import expand, permute, split, unbroadcast, unsqueeze
from vkq.backend.operations.pointwise import in_quads, reshape
from vkq.backend.target.tuning import Tuning

MAX_VALUE_WIDTH = 256  # eight quads for each thread of the smallest workgroup


@dataclass(frozen=True)
class MaskRanges(Operation):
    mask: Value  # [rows, keys]

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            for mask, ranges in pieces([self.mask, results[0]], [0]):
                rows, keys = mask.shape
                arguments: dict[str, Argument] = {
                    "MASK_FORMAT": mask.format,
                    "row_count": rows,
                    "key_count": keys,
                    "row_stride": mask.strides[0],
                    "key_stride": mask.strides[1],
                }
                for name, bound in [("mask", bind(mask)), ("ranges", bind(ranges))]:
                    arguments |= {name: bound.region, f"{name}_offset": bound.offset}
                team = tuning.row_team
                yield launch(
                    "mask_range", arguments, threads=rows * team, workgroup=team, cost=mask.count
                )

        plan.tuned(dispatches)


@dataclass(frozen=True)
class Attention(Operation):
    """Views are [batch, heads, tokens, width]. Keys and values may have fewer heads."""

    query: Value
    key: Value
    value: Value
    mask: Value | None  # [batch, heads, tokens, keys]: bool, or added to the scores
    horizon: Size | None  # token t sees no key from t + horizon on
    scale: float
    key_count: Size | None = None  # if only the first keys count

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        query = in_quads(plan, self.query, 4, FLOAT32)
        key, value = in_quads(plan, self.key, 4), in_quads(plan, self.value)
        batch, heads, tokens, _ = query.shape
        key_heads, keys = key.shape[1:3]
        group = heads // key_heads
        mask = self.mask or expand(UNUSED.view([], []), [batch, heads, tokens, keys])
        ranges = expand(
            self._ranges(plan) if self.mask else UNUSED.view([], []), [batch, heads, tokens, 2]
        )
        # With the heads split as [key heads, group], all views can be cut alike.
        by_query = {"query": query, "mask": mask, "ranges": ranges, "target": results[0]}
        views = {name: split(view, 1, key_heads, group) for name, view in by_query.items()}
        views |= {
            n: unsqueeze(unsqueeze(v, 2), 2, tokens) for n, v in [("key", key), ("value", value)]
        }
        views |= {n: permute(views[n], [0, 1, 3, 2, 4, 5]) for n in ("key", "value")}
        views["tokens"] = coordinate([batch, key_heads, group, tokens], 3)
        parts = [
            dict(zip(views, piece, strict=True))
            for piece in pieces(list(views.values()), [0, 1, 3])
        ]

        def choices(tuning: Tuning) -> Iterator[Choice]:
            few = at_most(tokens * group, 4) if tuning.queries > 4 else 1
            if few != 0:
                yield Choice([self._dispatch(tuning, 4, part) for part in parts], few)
            if few != 1:
                yield Choice([self._dispatch(tuning, tuning.queries, part) for part in parts])

        plan.tuned_choices(choices)

    def _ranges(self, plan: PlanBuilder) -> Value:
        assert self.mask is not None
        rows = unbroadcast(self.mask).shape[:3]
        mask = reshape(
            plan,
            self.mask.view([*rows, self.mask.shape[3]], self.mask.strides),
            [product(rows), self.mask.shape[3]],
        )
        ranges = plan.compute(MaskRanges(mask), empty([product(rows), 2], torch.int32))
        return reshape(plan, ranges, [*rows, 2])

    def _dispatch(self, tuning: Tuning, slots: int, part: dict[str, Value]) -> Dispatch:
        batch, key_heads, group, tokens, width = part["query"].shape
        keys, quads = self.key.shape[2], upper(ceil_div(self.value.shape[3], 4))
        lanes = min(tuning.row_team, 1 << (quads - 1).bit_length())
        tiles = ceil_div(tokens * group, slots)
        arguments: dict[str, Argument] = {
            "SLOT_QUADS": slots // 4,
            "VALUE_LANES": lanes,
            "OWNED": -(-quads // lanes),
            "KEY_FORMAT": part["key"].format,
            "VALUE_FORMAT": part["value"].format,
            "MASK_FORMAT": part["mask"].format if self.mask else 0,
            "tiles": [*divisor(tiles), *divisor(key_heads)],
            "group_heads": divisor(group),
            "batch_count": batch,
            "token_count": tokens,
            "key_count": keys if self.key_count is None else self.key_count,
            "key_width": width // 4,
            "value_width": ceil_div(self.value.shape[3], 4),
            "mask_key_stride": part["mask"].strides[4],
            "horizon": keys if self.horizon is None else self.horizon + part["tokens"].offset,
            "scale": self.scale,
        }
        for name in ("query", "mask", "ranges", "target", "key", "value"):
            view, bound = part[name], bind(part[name])
            strides = (
                view.strides[d] for d in ((0, 1, 4) if name in ("key", "value") else (0, 2, 3))
            )
            arguments |= {name: bound.region, f"{name}_view": [*strides, bound.offset]}
        return launch(
            "attention",
            arguments,
            threads=batch * key_heads * tiles * tuning.row_team,
            workgroup=tuning.row_team,
            cost=batch * key_heads * group * tokens * keys * width // 16,
        )
