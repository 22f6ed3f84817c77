"""Stores a factored weight as codes, with the operations that a product's kernel can absorb."""

import math

import torch
from torch import Tensor

from vkq.backend.frontend.computed_weights.factoring import Factored
from vkq.backend.frontend.lowerings.codebooks import dequantize_codebook
from vkq.backend.ir.formats import HALF_DTYPES
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import permute
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import dequantize
from vkq.backend.operations.layouts import reshape

_SMALLEST_GROUP = 8
_SMALL_CODEBOOK = 64  # entries. Past that, float8's own codes are nearly as short.
_LARGEST_CODEBOOK = 256
_SAMPLE = 1 << 14


def as_codes(graph: Graph, weight: Factored, is_transposed: bool) -> Value | None:
    """Returns None unless it has few levels, and scales that groups of a row share."""
    shape, dtype = weight.values.shape, weight.values.dtype
    levels, zeros, scales = (p.T if is_transposed else p.flatten(1) for p in weight.parts)
    has_few_levels = len(levels[:, :64].flatten()[:_SAMPLE].unique()) <= _LARGEST_CODEBOOK
    decoded_dtype = _decoded_dtype(weight) if has_few_levels else None
    if decoded_dtype is None:
        return None
    group = math.gcd(_group_size(zeros), _group_size(scales))
    coded = _coded(graph, levels) if group >= min(_SMALLEST_GROUP, levels.shape[1]) else None
    if coded is None:
        return None
    codes, unit = coded
    scale, zero = constant(scales[:, ::group] * unit), zeros[:, ::group] / unit
    zero_point = constant(zero.int() if zero.equal(zero.int().float()) else zero)
    blocks = Blocks.of_size(graph, codes.shape, [1, group])
    matrix = dequantize(graph, codes, scale, zero_point, blocks, decoded_dtype)
    matrix = permute(matrix, [1, 0]) if is_transposed else reshape(graph, matrix, shape)
    return Value(matrix.storage, dtype, matrix.shape, matrix.strides)


def _decoded_dtype(weight: Factored) -> torch.dtype | None:
    """Returns the dtype in which the parts give eager's values, if there is one.

    That is fp32, unless the model rounds the weight to half precision and widens it again.
    """
    values = weight.values.float()
    decoded = (weight.levels - weight.zeros) * weight.scales
    rounding_of_steps = 4 * torch.finfo(weight.values.dtype).eps * values.abs().max()
    if (decoded - values).abs().max() <= rounding_of_steps:
        return torch.float32
    return next((each for each in HALF_DTYPES if decoded.to(each).float().equal(values)), None)


def _group_size(table: Tensor) -> int:
    """Returns the most neighbours in a row that always have one value."""
    changes = (table[:, 1:] != table[:, :-1]).any(0).nonzero().flatten() + 1
    return math.gcd(table.shape[1], *changes.tolist())


def _coded(graph: Graph, levels: Tensor) -> tuple[Value, float] | None:
    """Returns the levels in the fewest bits, and the unit in which they are then counted."""
    entries = levels.unique()
    if len(entries) > _LARGEST_CODEBOOK:
        return None
    bits = max((len(entries) - 1).bit_length(), 1)
    span = float(entries[-1] - entries[0])
    if entries.equal(entries.short().float()) and span < 1 << max(bits, 2):
        return constant(levels.short() if entries.abs().max() > 127 else levels.char()), 1.0
    for dtype in (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2):
        if len(entries) > _SMALL_CODEBOOK and entries.equal(entries.to(dtype).float()):
            return constant(levels.to(dtype)), 1.0
    codes = torch.searchsorted(entries, levels.contiguous(), out_int32=True).to(torch.uint8)
    # Kernels have faster ways with a codebook of whole numbers, as fp4's halves can be.
    unit = 0.5 if (entries * 2).equal((entries * 2).round()) else 1.0
    codebook = torch.nn.functional.pad(entries / unit, (0, (1 << bits) - len(entries)))
    book = constant(codebook.view(1, 1, -1, 1))
    return dequantize_codebook(graph, constant(codes), book, bits, [-1, -1], torch.float32), unit
