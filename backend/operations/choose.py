"""Chooses a scale and a zero point for each block, by a parallel reduction."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import (
    Size,
    at_most,
    ceil_div,
    maximum,
    minimum,
    product,
    upper,
)
from vkq.backend.ir.values import ALIGNED_ELEMENTS, WINDOW_ELEMENTS, Value, empty, windows
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.pointwise import dense, in_order
from vkq.backend.target.tuning import Tuning

# A segment may run past its window, and partial results take two words each.
_WINDOW = WINDOW_ELEMENTS // 4


class Formula(IntEnum):
    """As in choose_qparams.comp."""

    PARTIAL = 0
    ASYMMETRIC = 1
    SYMMETRIC = 2
    MAGNITUDE = 3
    TOKEN_ASYMMETRIC = 4
    AFFINE_ASYMMETRIC = 5
    UNCLIPPED = 6
    POWER_OF_TWO = 7


@dataclass(frozen=True)
class Rule:
    formula: Formula
    steps: float = 1.0  # what the range is divided by
    eps: float = 0.0
    quant_min: int = 0
    quant_max: int = 0
    fixed_zero: int = 0
    ceiling: float = math.inf  # on the magnitude

    def arguments(self) -> dict[str, Argument]:
        return {
            "FORMULA": self.formula,
            "ceiling": float(self.ceiling),
            "steps": float(self.steps),
            "eps": float(self.eps),
            "quant_min": self.quant_min,
            "quant_max": self.quant_max,
            "fixed_zero": self.fixed_zero,
        }


@dataclass(frozen=True)
class Choose(Operation):
    source: Value
    blocks: Blocks
    rule: Rule

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        rows, length = self.blocks.count, product(self.blocks.block)
        if rows == 1:
            x = dense(plan, self.source)[0]
        else:
            x = _block_by_block(plan, self.source, self.blocks)

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            source, remaining = x, length
            longest = tuning.team * tuning.team_quads * 4
            while upper(remaining) > longest:
                partial_length = ceil_div(remaining, longest) * 2
                partials = empty([rows, partial_length], torch.float32)
                rule = Rule(Formula.PARTIAL)
                yield from _reduce(tuning, source, rows, remaining, longest, [partials] * 2, rule)
                source, remaining = partials, partial_length
            yield from _reduce(tuning, source, rows, remaining, longest, results, self.rule)

        plan.tuned(dispatches)


def choose_qparams(plan: PlanBuilder, x: Value, blocks: Blocks, rule: Rule) -> tuple[Value, ...]:
    """fp32 scales and int32 zero points, in the shape of the grid."""
    has_range = maximum(at_most(1, product(blocks.block)), at_most(blocks.count, 0))
    plan.require(has_range, "an empty tensor has no range to quantize")
    results = empty(blocks.grid, torch.float32), empty(blocks.grid, torch.int32)
    return plan.compute_all(Choose(x, blocks, rule), *results)


def _block_by_block(plan: PlanBuilder, x: Value, blocks: Blocks) -> Value:
    block_strides = [stride * size for stride, size in zip(x.strides, blocks.block, strict=True)]
    return in_order(plan, x.view([*blocks.grid, *blocks.block], [*block_strides, *x.strides]))


def _reduce(
    tuning: Tuning,
    source: Value,
    rows: Size,
    length: Size,
    segment_length: int,
    results: Sequence[Value],
    rule: Rule,
) -> Iterator[Dispatch]:
    per_row = maximum(ceil_div(length, segment_length), 1)
    total = rows * length
    words = 2 if rule.formula == Formula.PARTIAL else 1
    # Each thread should have a few quads to read before it joins the others.
    team = min(tuning.team, 1 << max(upper(length) // 16, 1).bit_length() - 1)

    def segments_before(element: int) -> Size:
        if element >= upper(total):
            return rows * per_row
        whole_rows = element // maximum(length, 1)
        started = ceil_div(element % maximum(length, 1), segment_length)
        return minimum(whole_rows * per_row + started, rows * per_row)

    for first, count in windows(total, _WINDOW):
        first_segment = segments_before(first)
        segments = minimum(segments_before(first + _WINDOW) - first_segment, _WINDOW)
        first_result = first_segment // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
        result_count = minimum(rows * per_row - first_result, segments + ALIGNED_ELEMENTS)
        scales, zeros = (r.region(first_result * words, result_count * words) for r in results)
        yield launch(
            "choose_qparams",
            {
                "source": source.region(first, minimum(total - first, _WINDOW + segment_length)),
                "scales": scales,
                "zeros": zeros,
                "SOURCE_FORMAT": source.format,
                "TEAM": team,
                "first_segment": first_segment,
                "segment_count": segments,
                "segments_per_row": per_row,
                "segment_length": segment_length,
                "row_length": length,
                "first_element": first,
                "first_result": first_result,
                **rule.arguments(),
            },
            threads=segments * team,
            workgroup=tuning.workgroup,
            cost=count,
        )
