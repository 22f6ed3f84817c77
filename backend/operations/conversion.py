"""Quantize and dequantize, for any grid of blocks."""

from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.qparams import (
    QParam,
    check_count,
    holds_wide_integers,
    is_integer,
    simplify,
)


class Rounding(IntEnum):
    """`rne` rounds to nearest, and ties to even."""

    ZERO_AFTER = 0  # rne(x * (1 / s)) + z
    ZERO_BEFORE = 1  # rne(x * (1 / s) + z)
    QUOTIENT = 2  # x / s, left for the float8 format to round


@dataclass(frozen=True)
class Conversion(Operation):
    source: Value
    scale: QParam
    zero_point: QParam
    blocks: Blocks

    def check(self, graph: Graph) -> None:
        check_count(graph, self.scale, self.blocks.count, "scale")
        check_count(graph, self.zero_point, self.blocks.count, "zero point")


@dataclass(frozen=True)
class Quantize(Conversion):
    bounds: tuple[Value, Value] | tuple[int, int]
    rounding: Rounding

    def inverse(self) -> QParam | None:
        """1 / scale, if export knows it. A number is inverted in fp64, as eager does."""
        if not isinstance(self.scale, Value):
            return torch.tensor(self.scale, dtype=torch.float64).reciprocal().item()
        known = self.scale.known()
        return None if known is None else simplify(constant(known.float().reciprocal()))


@dataclass(frozen=True)
class Dequantize(Conversion):
    """(code - zero point) * scale"""

    # Otherwise codes and zero points are each rounded to fp32 first.
    subtract_integers: bool


def dtype_bounds(dtype: torch.dtype) -> tuple[int, int]:
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return int(limits.min), int(limits.max)


def bounds_message(dtype: torch.dtype) -> str:
    return f"quant_min and quant_max must lie within the range of {dtype}"


def quantize(
    graph: Graph,
    x: Value,
    scale: QParam,
    zero_point: QParam,
    blocks: Blocks,
    bounds: tuple[Value, Value] | tuple[int, int],
    dtype: torch.dtype,
    rounding: Rounding = Rounding.ZERO_AFTER,
) -> Value:
    target = empty(x.shape, dtype, x.dim_order)
    lowest, highest = dtype_bounds(dtype)
    tensor_bounds = [bound for bound in bounds if isinstance(bound, Value)]
    if len(tensor_bounds) == len(bounds):
        for bound in tensor_bounds:  # the kernel checks their values
            check_count(graph, bound, 1, "bound")
    elif not all(isinstance(bound, int) and lowest <= bound <= highest for bound in bounds):
        raise Unsupported(bounds_message(dtype))
    Conversion(x, scale, zero_point, blocks).check(graph)
    operation = Quantize(x, simplify(scale), simplify(zero_point), blocks, bounds, rounding)
    return graph.compute(operation, target)


def dequantize(
    graph: Graph,
    codes: Value,
    scale: QParam,
    zero_point: QParam,
    blocks: Blocks,
    dtype: torch.dtype,
    *,
    subtract_integers: bool = False,
) -> Value:
    if not dtype.is_floating_point or dtype.itemsize == 1:
        raise Unsupported(f"dequantizing to {dtype} is not supported")
    Conversion(codes, scale, zero_point, blocks).check(graph)
    zero_point = simplify(zero_point)
    # Up to 16 bits, floats subtract exactly and cost less.
    wide = holds_wide_integers(codes) or holds_wide_integers(zero_point)
    subtract_integers &= wide and is_integer(codes) and is_integer(zero_point)
    operation = Dequantize(codes, simplify(scale), zero_point, blocks, subtract_integers)
    return graph.compute(operation, empty(codes.shape, dtype, codes.dim_order))
