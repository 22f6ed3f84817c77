"""Quantization parameters: scales and zero points."""

from enum import IntEnum
from typing import TypeAlias

import torch

from vkq.backend.ir.formats import INT32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import Size, equal
from vkq.backend.ir.values import Value, compact

# A number, one element, or one element per block in row-major order.
QParam: TypeAlias = Value | int | float


class QParamSource(IntEnum):
    LITERAL = 0
    SHARED = 1
    PER_BLOCK = 2


def simplify(parameter: QParam) -> QParam:
    """A constant whose elements are all equal becomes a number."""
    known = parameter.known() if isinstance(parameter, Value) else None
    if known is None or known.numel() == 0:
        return parameter
    values = known.float() if known.is_floating_point() else known.long()
    first = values.flatten()[0].item()
    return first if abs(first) < 1 << 31 and bool((values == first).all()) else parameter


def may_be_extreme(scale: QParam) -> bool:
    """Whether a product with the scale may meet subnormals."""
    known = scale.known() if isinstance(scale, Value) else torch.tensor(scale)
    if known is None:
        return True
    magnitudes = known.float().abs()
    return bool(((magnitudes > 0) & (magnitudes < 2.0**-99) | (magnitudes > 2.0**99)).any())


def holds_wide_integers(parameter: QParam) -> bool:
    if isinstance(parameter, Value):
        return parameter.format == INT32 and compact(parameter).format == INT32
    return isinstance(parameter, int) and abs(parameter) > 1 << 16


def is_integer(parameter: QParam) -> bool:
    return (
        parameter.format.is_integer if isinstance(parameter, Value) else isinstance(parameter, int)
    )


def check_count(graph: Graph, parameter: QParam, blocks: Size, noun: str) -> None:
    if isinstance(parameter, Value) and parameter.count != 1:
        message = f"there are {{}} {noun}s for {{}} blocks"
        graph.require(equal(parameter.count, blocks), message, parameter.count, blocks)
