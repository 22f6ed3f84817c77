"""Reduces each block to its range, and that to a scale. See choose_qparams.comp."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import rule_arguments
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.emission.teams import Teams
from vkq.backend.ir.sizes import (
    Size,
    ceil_div,
    maximum,
    minimum,
    power_of_two_at_most,
    product,
    upper_bound,
)
from vkq.backend.ir.values import ALIGNED_ELEMENTS, BINDING_ELEMENTS, Value, empty, spans
from vkq.backend.operations.choose import ChooseQParams, Formula, Rule
from vkq.backend.operations.layouts import in_order
from vkq.backend.target.tuning import Tuning

# Elements in one dispatch. A segment may run past them, and partial results take two words each.
_SPAN = BINDING_ELEMENTS // 4


@dataclass(frozen=True)
class RangeProblem:
    source: Value  # dense, with one block after another
    rows: Size  # the blocks
    length: Size  # of each
    rule: Rule
    scales: Value
    zeros: Value


@prepares(ChooseQParams)
def _prepare(
    emitter: Emitter, choose: ChooseQParams, scales: Value, zeros: Value
) -> Iterator[RangeProblem]:
    x, blocks = choose.source, choose.blocks
    if blocks.count == 1:
        source = in_order(emitter, x, x.dim_order)  # any order will do
    else:
        block_strides = [stride * n for stride, n in zip(x.strides, blocks.block, strict=True)]
        by_block = x.view([*blocks.grid, *blocks.block], [*block_strides, *x.strides])
        source = in_order(emitter, by_block)
    yield RangeProblem(source, blocks.count, product(blocks.block), choose.rule, scales, zeros)


@candidate_for(ChooseQParams)
class RangeKernel(KernelFamily[RangeProblem, Teams]):
    def configurations(self, problem: RangeProblem, tuning: Tuning) -> list[Teams]:
        return [Teams.of(tuning)]

    def emit(self, problem: RangeProblem, teams: Teams) -> Iterator[Dispatch]:
        # A long row first shrinks to the lows and highs of its segments, which have its range.
        while upper_bound(problem.length) > teams.segment_length:
            length = ceil_div(problem.length, teams.segment_length) * 2
            extremes = empty([problem.rows, length], torch.float32)
            partial = replace(problem, rule=Rule(Formula.PARTIAL), scales=extremes, zeros=extremes)
            yield from _pass(partial, teams)
            problem = replace(problem, source=extremes, length=length)
        yield from _pass(problem, teams)


def _pass(problem: RangeProblem, teams: Teams) -> Iterator[Dispatch]:
    source, length, segment_length = problem.source, problem.length, teams.segment_length
    per_row = maximum(ceil_div(length, segment_length), 1)
    elements, all_segments = problem.rows * length, problem.rows * per_row
    words = 2 if problem.rule.formula == Formula.PARTIAL else 1  # of a segment's result
    # Each thread should have a few quads to read before it joins the others.
    team = min(teams.largest_team, power_of_two_at_most(upper_bound(length) // 16))

    def segments_before(element: int) -> Size:
        if element >= upper_bound(elements):
            return all_segments
        whole_rows = element // maximum(length, 1)
        started = ceil_div(element % maximum(length, 1), segment_length)
        return minimum(whole_rows * per_row + started, all_segments)

    for first, count in spans(elements, _SPAN):
        first_segment = segments_before(first)
        segments = minimum(segments_before(first + _SPAN) - first_segment, _SPAN)
        first_result = first_segment // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
        result_count = minimum(all_segments - first_result, segments + ALIGNED_ELEMENTS)
        arguments: Arguments = {
            **rule_arguments(problem.rule),
            "source": source.region(first, minimum(elements - first, _SPAN + segment_length)),
            "scales": problem.scales.region(first_result * words, result_count * words),
            "zeros": problem.zeros.region(first_result * words, result_count * words),
            "SOURCE_FORMAT": source.format,
            "TEAM": team,
            "first_segment": first_segment,
            "segment_count": segments,
            "segments_per_row": per_row,
            "segment_length": segment_length,
            "row_length": length,
            "first_element": first,
            "first_result": first_result,
        }
        threads = segments * team
        yield launch(
            "choose_qparams", arguments, threads=threads, workgroup=teams.workgroup, cost=count
        )
