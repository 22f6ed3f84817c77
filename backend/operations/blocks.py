"""A tensor as a grid of blocks with one scale each, and how threads walk it. See blocks.glsl."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import IndexMap, divisor
from vkq.backend.ir.builder import Choice, PlanBuilder
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import (
    Shape,
    Size,
    at_most,
    ceil_div,
    equal,
    maximum,
    minimum,
    product,
    upper,
)
from vkq.backend.ir.values import (
    ALIGNED_ELEMENTS,
    WINDOW_ELEMENTS,
    Value,
    dense_strides,
    windows,
)
from vkq.backend.target.tuning import Tuning

# Short enough that a window of per-block tables fits a binding too, with room for alignment.
_WINDOW = WINDOW_ELEMENTS // 4


@dataclass(frozen=True)
class Blocks:
    """Along dimension d there are grid[d] blocks of block[d] elements, numbered row-major."""

    grid: Shape
    block: Shape

    @staticmethod
    def across(shape: Shape, dimensions: Sequence[int] = ()) -> Blocks:
        """One block for each position along these dimensions."""
        return Blocks(
            tuple(size if d in dimensions else 1 for d, size in enumerate(shape)),
            tuple(1 if d in dimensions else size for d, size in enumerate(shape)),
        )

    @staticmethod
    def of_size(plan: PlanBuilder, shape: Shape, block: Sequence[Size]) -> Blocks:
        if len(block) != len(shape):
            raise Unsupported(f"a block of rank {len(block)} cannot divide a rank of {len(shape)}")
        grid: list[Size] = []
        for size, length in zip(shape, block, strict=True):
            grid.append(
                size if length == 1 else 1 if size == length else size // maximum(length, 1)
            )
            message = "blocks of {} do not divide a dimension of {}"
            plan.require(equal(grid[-1] * length, size), message, length, size)
        return Blocks(tuple(grid), tuple(block))

    @property
    def count(self) -> Size:
        return product(self.grid)

    def index_map(self, order: Sequence[int]) -> IndexMap:
        """From the elements of a tensor with this dim order to their blocks."""
        strides = dense_strides(self.grid)
        return IndexMap.of(
            axis for d in order for axis in [(self.grid[d], strides[d]), (self.block[d], 0)]
        )


@dataclass(frozen=True)
class _Walk:
    blocks: int
    quads: int
    spacing: Size = 1
    condition: Size = 1

    def threads(self, quads: Size) -> Size:
        if self.blocks == 4 and self.quads > 1:
            return minimum(ceil_div(quads, self.spacing * self.quads) * self.spacing, quads)
        return ceil_div(quads, self.quads)


def _walks(index_map: IndexMap, quads: int) -> list[_Walk]:
    """The cheapest walk first. The last works at any size."""
    axes = index_map.axes
    if all(axis.stride == 0 for axis in axes):
        return [_Walk(1, quads)]
    general = _Walk(4, 1)
    if axes[0].stride == 0:
        period = maximum(product(axis.extent for axis in axes[1:]), 1)
        general = _Walk(4, quads, period // 4 if period % 4 == 0 else period)
    run = axes[-1].extent if axes[-1].stride == 0 else 1
    if isinstance(run, int) and run >= (4 if general.quads == 1 else 4 * quads):
        quads = min(quads, 1 << (run // 4).bit_length() - 1)
        return [_Walk(1, quads) if run % (4 * quads) == 0 else _Walk(2, quads, run)]
    return [_Walk(2, quads, run, at_most(4 * quads, run)), general]


def _block_window(
    index_map: IndexMap, first: int, count: Size, total: Size, width: int
) -> tuple[Size, Size]:
    """The blocks that a window of elements needs, as (first, count)."""
    axes = index_map.axes
    ascending = len(axes) in (1, 2) and [axis.stride for axis in axes] == [1, 0][: len(axes)]
    if upper(total) * width <= WINDOW_ELEMENTS or not ascending:
        return 0, total
    run = maximum(axes[1].extent, 1) if len(axes) == 2 else 1
    start = first // run // ALIGNED_ELEMENTS * ALIGNED_ELEMENTS
    return start, minimum(total - start, count // run + ALIGNED_ELEMENTS + 2)


def walk_blocks(
    plan: PlanBuilder,
    kernel: str,
    index_map: IndexMap,
    *,
    count: Size,
    per_element: Mapping[str, Value],
    per_block: Mapping[str, Value],
    arguments: Mapping[str, Argument],
    widths: Mapping[str, int] | None = None,
) -> None:
    """Runs a kernel that includes blocks.glsl over `count` elements.

    `widths` names the tensors that hold several values for each element or block.
    """
    width = defaultdict(lambda: 1, widths or {})
    widest = max(width[name] for name in per_element)
    window = max(_WINDOW // widest // ALIGNED_ELEMENTS, 1) * ALIGNED_ELEMENTS

    def dispatch(tuning: Tuning, walk: _Walk, first: int, length: Size) -> Dispatch:
        regions = {
            name: value.region(first * width[name], length * width[name])
            for name, value in per_element.items()
        }
        first_block: Size = 0
        for name, table in per_block.items():
            each = width[name]
            first_block, blocks = _block_window(index_map, first, length, table.count // each, each)
            regions[name] = table.region(first_block * each, blocks * each)
        quads = ceil_div(length, 4)
        return launch(
            kernel,
            {
                **arguments,
                **regions,
                **index_map.arguments(),
                "WALK": walk.blocks,
                "QUADS": walk.quads,
                "quad_count": quads,
                "first_element": first,
                "last_element": length + (first - 1),
                "first_block": first_block,
                "spacing": divisor(walk.spacing),
            },
            threads=walk.threads(quads),
            workgroup=tuning.workgroup,
            cost=length,
        )

    def choices(tuning: Tuning) -> list[Choice]:
        return [
            Choice(
                [dispatch(tuning, walk, *piece) for piece in windows(count, window)],
                walk.condition,
            )
            for walk in _walks(index_map, tuning.quads)
        ]

    plan.tuned_choices(choices)
