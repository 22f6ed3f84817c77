"""Chooses a scale and a zero point for each block, from its range."""

import math
from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import (
    at_most,
    maximum,
    product,
)
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.blocks import Blocks


class Formula(IntEnum):
    """docs/reference/operators.md has each."""

    PARTIAL = 0  # no scale yet: the range of a part of the block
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
    intervals: float = 1.0  # what the range is divided by
    eps: float = 0.0
    quant_min: int = 0
    quant_max: int = 0
    fixed_zero: int = 0
    ceiling: float = math.inf  # on the magnitude


@dataclass(frozen=True)
class ChooseQParams(Operation):
    """The results are the scales and the zero points."""

    source: Value
    blocks: Blocks
    rule: Rule


def choose_qparams(graph: Graph, x: Value, blocks: Blocks, rule: Rule) -> tuple[Value, ...]:
    """fp32 scales and int32 zero points, in the shape of the grid."""
    has_range = maximum(at_most(1, product(blocks.block)), at_most(blocks.count, 0))
    graph.require(has_range, "an empty tensor has no range to quantize")
    results = empty(blocks.grid, torch.float32), empty(blocks.grid, torch.int32)
    return graph.compute_all(ChooseQParams(x, blocks, rule), *results)
