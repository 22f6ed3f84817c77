"""A tensor as a grid of blocks with one scale each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import (
    Shape,
    Size,
    equal,
    maximum,
    product,
)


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
    def of_size(graph: Graph, shape: Shape, block: Sequence[Size]) -> Blocks:
        if len(block) != len(shape):
            raise Unsupported(f"a block of rank {len(block)} cannot divide a rank of {len(shape)}")
        grid: list[Size] = []
        for size, length in zip(shape, block, strict=True):
            grid.append(_block_count(size, length))
            message = "blocks of {} do not divide a dimension of {}"
            graph.require(equal(grid[-1] * length, size), message, length, size)
        return Blocks(tuple(grid), tuple(block))

    @property
    def count(self) -> Size:
        return product(self.grid)


def _block_count(size: Size, length: Size) -> Size:
    """A dimension that is one block stays one block when it is empty."""
    if length == 1:
        return size
    return 1 if size == length else size // maximum(length, 1)
