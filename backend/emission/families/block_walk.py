"""Converts elements in memory order, so that a thread needs few blocks' scales: blocks.glsl."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import IndexMap, divisor
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission.block_problem import BlockProblem, Entries
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.ir.sizes import (
    Size,
    at_most,
    ceil_div,
    maximum,
    minimum,
    power_of_two_at_most,
    product,
    upper_bound,
)
from vkq.backend.ir.values import ALIGNED_ELEMENTS, BINDING_ELEMENTS, spans
from vkq.backend.operations.codebook import DecodeCodebook, EncodeCodebook
from vkq.backend.operations.conversion import Dequantize, Quantize
from vkq.backend.target.tuning import Tuning

# Elements in one dispatch: few enough that their blocks' tables fit a binding too.
_SPAN = BINDING_ELEMENTS // 4


class Reach(IntEnum):
    """Where a thread's quads lie. The value is the number of blocks whose scales it loads."""

    ONE_BLOCK = 1  # consecutive, inside a block
    TWO_BLOCKS = 2  # consecutive, and they may cross into the next block
    BLOCK_PER_LANE = 4  # a period apart, so that each of the four lanes keeps its block


@dataclass(frozen=True)
class Walk:
    reach: Reach
    quads: int  # per thread
    workgroup: int
    # A block's length in elements for TWO_BLOCKS, or the period in quads for BLOCK_PER_LANE.
    spacing: Size = 1

    def threads(self, quads: Size) -> Size:
        if self.reach == Reach.BLOCK_PER_LANE and self.quads > 1:
            return minimum(ceil_div(quads, self.spacing * self.quads) * self.spacing, quads)
        return ceil_div(quads, self.quads)


@candidate_for(Quantize, Dequantize, EncodeCodebook, DecodeCodebook)
class BlockWalk(KernelFamily[BlockProblem, Walk]):
    def configurations(self, problem: BlockProblem, tuning: Tuning) -> list[Walk]:
        axes = problem.block_of_element.axes  # an axis of stride 0 stays within a block
        quads, workgroup = tuning.conversion_quads, tuning.workgroup
        if all(axis.stride == 0 for axis in axes):  # per tensor
            return [Walk(Reach.ONE_BLOCK, quads, workgroup)]

        anywhere = Walk(Reach.BLOCK_PER_LANE, 1, workgroup)
        if axes[0].stride == 0:  # the blocks come round again, as channels do in each pixel
            period = maximum(product(axis.extent for axis in axes[1:]), 1)
            spacing = period // 4 if period % 4 == 0 else period
            anywhere = Walk(Reach.BLOCK_PER_LANE, quads, workgroup, spacing)

        run = axes[-1].extent if axes[-1].stride == 0 else 1  # neighbours in the same block
        if isinstance(run, int) and run >= 4 * anywhere.quads:
            quads = min(quads, power_of_two_at_most(run // 4))
            if run % (4 * quads) == 0:
                return [Walk(Reach.ONE_BLOCK, quads, workgroup)]
        return [Walk(Reach.TWO_BLOCKS, quads, workgroup, run), anywhere]

    def guard(self, problem: BlockProblem, walk: Walk) -> Guard:
        if walk.reach == Reach.TWO_BLOCKS:
            return Guard(at_most(4 * walk.quads, walk.spacing))
        return Guard()

    def emit(self, problem: BlockProblem, walk: Walk) -> Iterator[Dispatch]:
        widest = max(entries.width for entries in problem.per_element.values())
        span = max(_SPAN // widest // ALIGNED_ELEMENTS, 1) * ALIGNED_ELEMENTS
        return (_dispatch(problem, walk, *each) for each in spans(problem.count, span))


def _dispatch(problem: BlockProblem, walk: Walk, first: int, count: Size) -> Dispatch:
    quads = ceil_div(count, 4)
    arguments: Arguments = {
        **problem.arguments,
        **problem.block_of_element.arguments(),
        "WALK": walk.reach,
        "QUADS": walk.quads,
        "quad_count": quads,
        "first_element": first,
        "last_element": count + (first - 1),
        "first_block": 0,
        "spacing": divisor(walk.spacing),
    }
    for name, (tensor, width) in problem.per_element.items():
        arguments[name] = tensor.region(first * width, count * width)
    for name, table in problem.per_block.items():
        first_block, blocks = _blocks_needed(problem.block_of_element, table, first, count)
        arguments[name] = table.tensor.region(first_block * table.width, blocks * table.width)
        arguments["first_block"] = first_block
    threads = walk.threads(quads)
    return launch(problem.kernel, arguments, threads=threads, workgroup=walk.workgroup, cost=count)


def _blocks_needed(
    block_of_element: IndexMap, table: Entries, first: int, count: Size
) -> tuple[Size, Size]:
    """The first block and the number of blocks to bind. All of them, unless they are too many."""
    total, axes = table.tensor.count // table.width, block_of_element.axes
    one_after_another = [axis.stride for axis in axes] in ([1], [1, 0])
    if upper_bound(total) * table.width <= BINDING_ELEMENTS or not one_after_another:
        return 0, total
    run = maximum(axes[1].extent, 1) if len(axes) == 2 else 1
    start = first // run // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
    return start, minimum(total - start, count // run + ALIGNED_ELEMENTS + 2)
