"""Quantize and dequantize, for any grid of blocks."""

from dataclasses import dataclass, replace
from enum import IntEnum

import torch

from vkq.backend.codegen.dispatch import Argument
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value, compact, constant, empty
from vkq.backend.ir.views import memory_order
from vkq.backend.operations.blocks import Blocks, walk_blocks
from vkq.backend.operations.pointwise import in_order
from vkq.backend.operations.qparams import (
    Parameter,
    check_count,
    holds_wide_integers,
    is_integer,
    may_be_extreme,
    parameter_arguments,
    simplify,
)


class Rounding(IntEnum):
    """As in quantize.comp."""

    ZERO_AFTER = 0  # rne(x * (1 / s)) + z
    ZERO_BEFORE = 1  # rne(x * (1 / s) + z)
    QUOTIENT = 2  # x / s, left for the float8 format to round


@dataclass(frozen=True)
class Conversion(Operation):
    source: Value
    scale: Parameter
    zero_point: Parameter
    blocks: Blocks

    def check(self, plan: PlanBuilder) -> None:
        check_count(plan, self.scale, self.blocks.count, "scale")
        check_count(plan, self.zero_point, self.blocks.count, "zero point")

    def _walk(
        self, plan: PlanBuilder, kernel: str, target: Value, arguments: dict[str, Argument]
    ) -> None:
        order = memory_order(target)
        source = compact(in_order(plan, self.source, order))
        per_block: dict[str, Value] = {}
        for name, parameter in [("scale", self.scale), ("zero", self.zero_point)]:
            table, described = parameter_arguments(plan, name, parameter)
            arguments |= described
            if table is not None:
                per_block[f"{name}s"] = table
        blocks = self.blocks if per_block else Blocks.across(source.shape)
        walk_blocks(
            plan,
            kernel,
            blocks.index_map(order),
            count=source.count,
            per_element={"source": source, "target": target},
            per_block=per_block,
            arguments={
                **arguments,
                "SOURCE_FORMAT": source.format,
                "TARGET_FORMAT": target.format,
                "EXTREME_SCALES": may_be_extreme(self.scale),
            },
        )


@dataclass(frozen=True)
class Quantize(Conversion):
    bounds: tuple[Value, Value] | tuple[int, int]
    rounding: Rounding

    def inverse(self) -> Parameter | None:
        """1 / scale, if export knows it. A number is inverted in fp64, as eager does."""
        if not isinstance(self.scale, Value):
            return torch.tensor(self.scale, dtype=torch.float64).reciprocal().item()
        known = self.scale.known()
        return None if known is None else simplify(constant(known.float().reciprocal()))

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        inverse = None if self.rounding == Rounding.QUOTIENT else self.inverse()
        kernel = "quantize"
        arguments: dict[str, Argument] = {
            "SCALE_IS_INVERTED": inverse is not None,
            "ROUNDING": self.rounding,
        }
        low, high = self.bounds
        if isinstance(low, Value) and isinstance(high, Value):
            kernel = "quantize_bounded"
            for name, bound in [("lowest", low), ("highest", high)]:
                check_count(plan, bound, 1, "bound")
                arguments |= {name: in_order(plan, bound), f"{name.upper()}_FORMAT": bound.format}
            arguments["bounds_fault"] = plan.fault(_outside(results[0].dtype))
            low, high = dtype_bounds(results[0].dtype)
        scaled = self if inverse is None else replace(self, scale=inverse)
        scaled._walk(plan, kernel, results[0], arguments | {"quant_min": low, "quant_max": high})


@dataclass(frozen=True)
class Dequantize(Conversion):
    # Otherwise codes and zero points are each rounded to fp32 first.
    subtract_integers: bool

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        self._walk(plan, "dequantize", results[0], {"SUBTRACT_INTEGERS": self.subtract_integers})


def dtype_bounds(dtype: torch.dtype) -> tuple[int, int]:
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return int(limits.min), int(limits.max)


def _outside(dtype: torch.dtype) -> str:
    return f"quant_min and quant_max must lie within the range of {dtype}"


def quantize(
    plan: PlanBuilder,
    x: Value,
    scale: Parameter,
    zero_point: Parameter,
    blocks: Blocks,
    bounds: tuple[Value, Value] | tuple[int, int],
    dtype: torch.dtype,
    rounding: Rounding = Rounding.ZERO_AFTER,
) -> Value:
    target = empty(x.shape, dtype, x.dim_order)
    lowest, highest = dtype_bounds(dtype)
    if not all(isinstance(bound, Value) for bound in bounds) and not all(
        isinstance(bound, int) and lowest <= bound <= highest for bound in bounds
    ):
        raise Unsupported(_outside(dtype))
    Conversion(x, scale, zero_point, blocks).check(plan)
    operation = Quantize(x, simplify(scale), simplify(zero_point), blocks, bounds, rounding)
    return plan.compute(operation, target)


def dequantize(
    plan: PlanBuilder,
    codes: Value,
    scale: Parameter,
    zero_point: Parameter,
    blocks: Blocks,
    dtype: torch.dtype,
    *,
    subtract_integers: bool = False,
) -> Value:
    if not dtype.is_floating_point or dtype.itemsize == 1:
        raise Unsupported(f"dequantizing to {dtype} is not supported")
    Conversion(codes, scale, zero_point, blocks).check(plan)
    zero_point = simplify(zero_point)
    # Up to 16 bits, floats subtract exactly and cost less.
    wide = holds_wide_integers(codes) or holds_wide_integers(zero_point)
    subtract_integers &= wide and is_integer(codes) and is_integer(zero_point)
    operation = Dequantize(codes, simplify(scale), zero_point, blocks, subtract_integers)
    return plan.compute(operation, empty(codes.shape, dtype, codes.dim_order))
