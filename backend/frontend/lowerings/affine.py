"""torchao's affine operators, integer and float8."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, describe, equal, product
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import expand
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.choose import Formula, Rule, choose_qparams
from vkq.backend.operations.conversion import Rounding, dequantize, dtype_bounds, quantize
from vkq.backend.operations.layouts import reshape

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
# These dtypes only name a range. The tensors hold one value in each byte.
_SUB_BYTE = {
    **{getattr(torch, f"uint{n}"): (torch.uint8, 0, 2**n - 1) for n in range(1, 8)},
    **{
        getattr(torch, f"int{n}"): (torch.int8, -(2 ** (n - 1)), 2 ** (n - 1) - 1)
        for n in range(1, 8)
    },
}


def _codes(
    dtype: torch.dtype, quant_min: float | None, quant_max: float | None
) -> tuple[torch.dtype, int, int]:
    stored, lowest, highest = _SUB_BYTE.get(dtype) or (dtype, *dtype_bounds(dtype))
    low = lowest if quant_min is None else quant_min
    high = highest if quant_max is None else quant_max
    if not (lowest <= low <= high <= highest and int(low) == low and int(high) == high):
        raise Unsupported(f"quant_min and quant_max must be integers within the range of {dtype}")
    return stored, int(low), int(high)


@lowers("torchao.quantize_affine")
def quantize_affine(
    graph: Graph,
    x: Value,
    block: Sequence[Size],
    scale: Value,
    zero_point: Value | None,
    dtype: torch.dtype,
    quant_min: float | None,
    quant_max: float | None,
) -> Value:
    stored, low, high = _codes(dtype, quant_min, quant_max)
    blocks = Blocks.of_size(graph, x.shape, block)
    return quantize(graph, x, scale, zero_point or 0, blocks, (low, high), stored)


@lowers("torchao.dequantize_affine")
def dequantize_affine(
    graph: Graph,
    codes: Value,
    block: Sequence[Size],
    scale: Value,
    zero_point: Value | None,
    _dtype: torch.dtype,
    _min: object,
    _max: object,
    dtype: torch.dtype,
) -> Value:
    blocks = Blocks.of_size(graph, codes.shape, block)
    return dequantize(graph, codes, scale, zero_point or 0, blocks, dtype)


def _reduced_blocks(graph: Graph, x: Value, block: Sequence[Size]) -> Blocks:
    """With no dimension to reduce, PyTorch reduces them all."""
    if all(size == 1 for size in block):
        return Blocks.across(x.shape)
    return Blocks.of_size(graph, x.shape, block)


@lowers("torchao.choose_qparams_affine")
def choose_qparams_affine(
    graph: Graph,
    x: Value,
    mapping: str,
    block: Sequence[Size],
    dtype: torch.dtype,
    quant_min: float | None,
    quant_max: float | None,
    eps: float | None,
    scale_dtype: torch.dtype | None,
    zero_dtype: torch.dtype | None,
    keepdim: bool,
) -> tuple[Value, ...]:
    _, low, high = _codes(dtype, quant_min, quant_max)
    eps = torch.finfo(x.dtype).smallest_normal if eps is None else eps
    symmetric = Rule(Formula.SYMMETRIC, (high - low) / 2, eps, low, high, int((high + low + 1) / 2))
    rule = {
        "ASYMMETRIC": replace(symmetric, formula=Formula.AFFINE_ASYMMETRIC, intervals=high - low),
        "SYMMETRIC": symmetric,
        "SYMMETRIC_NO_CLIPPING_ERR": replace(symmetric, formula=Formula.UNCLIPPED),
    }[mapping]
    blocks = _reduced_blocks(graph, x, block)
    kept = [
        count
        for count, size, length in zip(blocks.grid, x.shape, blocks.block, strict=True)
        if keepdim or (any(n != 1 for n in block) and (length == 1 or length != size))
    ]
    dtypes = (
        scale_dtype or x.dtype,
        zero_dtype or (torch.int32 if mapping == "ASYMMETRIC" else x.dtype),
    )
    results = choose_qparams(graph, x, blocks, rule)
    if mapping == "SYMMETRIC" and blocks.count == 1 and product(x.shape[:-1]) != 1:
        # One row is left as it is, for fuse_row_quantization.
        results = results[0], constant(torch.tensor([rule.fixed_zero]).to(dtypes[1]))
    return tuple(
        reshape(graph, cast(graph, *pair), kept) for pair in zip(results, dtypes, strict=True)
    )


def _scale_grid(graph: Graph, x: Value, scale: Value) -> tuple[Value, Blocks]:
    """A scale broadcasts, or else is a grid of blocks with the tensor's rank."""
    if scale.count == 1:
        return scale, Blocks.across(x.shape)
    if scale.rank > x.rank:
        raise Unsupported(f"the scale {describe(scale.shape)} has more dimensions than its tensor")
    grid = (*[1] * (x.rank - scale.rank), *scale.shape)
    block = tuple(
        1 if size == count else size // count for size, count in zip(x.shape, grid, strict=True)
    )
    for size, count, length in zip(x.shape, grid, block, strict=True):
        graph.require(
            equal(count * length, size), "{} scales do not divide {} elements", count, size
        )
    return expand(scale, grid), Blocks(grid, block)


def _check_float8(dtype: torch.dtype) -> None:
    if dtype not in _FLOAT8:
        raise Unsupported(f"{dtype} is not supported: use float8_e4m3fn or float8_e5m2")


@lowers("torchao.quantize_affine_float8_non_decomposed")
def quantize_float8(graph: Graph, x: Value, scale: Value, dtype: torch.dtype) -> Value:
    _check_float8(dtype)
    scale, blocks = _scale_grid(graph, x, scale)
    return quantize(graph, x, scale, 0, blocks, dtype_bounds(dtype), dtype, Rounding.QUOTIENT)


@lowers("torchao.dequantize_affine_float8_non_decomposed")
def dequantize_float8(graph: Graph, codes: Value, scale: Value, dtype: torch.dtype) -> Value:
    scale, blocks = _scale_grid(graph, codes, scale)
    return dequantize(graph, codes, scale, 0, blocks, dtype)


@lowers("torchao.choose_scale_float8", keep_whole=True)
def choose_scale_float8(
    graph: Graph,
    x: Value,
    block: Sequence[Size],
    dtype: torch.dtype,
    scale_dtype: torch.dtype,
    least: float | None,
    most: float | None,
) -> Value:
    _check_float8(dtype)
    formula = Formula.MAGNITUDE if scale_dtype == torch.float32 else Formula.POWER_OF_TWO
    ceiling = math.inf if most is None else most
    rule = Rule(formula, torch.finfo(dtype).max, least or 0.0, ceiling=ceiling)
    return choose_qparams(graph, x, _reduced_blocks(graph, x, block), rule)[0]
