"""From llama.cpp's blocks to codes and scales: value = level * scale + offset.

Only the scales and offsets are read here. The codes then follow from the decoded values.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import gguf
import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from vkq._quantize.formats.codebook import CodebookFormat
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.formats.superblock import SuperblockFormat
from vkq._quantize.weight_format import CodedWeight

_Array: TypeAlias = npt.NDArray[Any]


class _Scaling(NamedTuple):
    """What blocks hold beside codes, as [blocks, 1 or 2, ...]: of scales, and of any offsets."""

    halves: _Array
    multiples: _Array | None = None  # of those, for each group. Without them, a block is one group.


def _halves_at(blocks: _Array, start: int, count: int) -> _Array:
    return blocks[:, start : start + 2 * count].copy().view(np.float16).astype(np.float32)


def _scale(blocks: _Array) -> _Scaling:
    return _Scaling(_halves_at(blocks, 0, 1))


def _scale_and_offset(blocks: _Array) -> _Scaling:
    return _Scaling(_halves_at(blocks, 0, 2))


def _eight_groups(blocks: _Array) -> _Scaling:
    """Each has a 6-bit multiple of the block's scale, and one of an offset to subtract."""
    multiples = np.stack(gguf.quants.Q4_K.get_scale_min(blocks[:, 4:16]), 1)
    return _Scaling(_halves_at(blocks, 0, 2), multiples.astype(np.int8))


def _sixteen_groups(blocks: _Array) -> _Scaling:
    """Each has an int8 multiple of the block's scale."""
    return _Scaling(_halves_at(blocks, 208, 1), blocks[:, None, 192:208].astype(np.int8))


def _sixteen_groups_with_offsets(blocks: _Array) -> _Scaling:
    """Each has a 4-bit multiple of the block's scale, and one of an offset to subtract."""
    multiples = np.stack([blocks[:, :16] & 15, blocks[:, :16] >> 4], 1)
    return _Scaling(_halves_at(blocks, 80, 2), multiples.astype(np.int8))


def _sixteen_narrow_groups(blocks: _Array) -> _Scaling:
    """Each has a 6-bit multiple, plus 32. Their low four bits come first, and then the high two."""
    low = np.concatenate([blocks[:, 96:104] & 15, blocks[:, 96:104] >> 4], 1)
    high = np.concatenate([blocks[:, 104:108] >> shift & 3 for shift in (0, 2, 4, 6)], 1)
    return _Scaling(_halves_at(blocks, 108, 1), (low | high << 4).astype(np.int8)[:, None] - 32)


def _scale_at_end(blocks: _Array) -> _Scaling:
    return _Scaling(_halves_at(blocks, blocks.shape[1] - 2, 1))


def _power_of_two(blocks: _Array) -> _Scaling:
    """The scale is an exponent's byte. Its codebook counts in halves."""
    return _Scaling(np.ldexp(np.float32(1), blocks[:, :1].astype(np.int32) - 128))


_CODEBOOKS = {"IQ4_NL": gguf.quants.IQ4_NL.kvalues, "MXFP4": sorted(gguf.quants.MXFP4.kvalues)}

BLOCK_TYPES: dict[str, tuple[int, Callable[[_Array], _Scaling]]] = {
    "Q4_0": (4, _scale),
    "Q4_1": (4, _scale_and_offset),
    "Q5_0": (5, _scale),
    "Q5_1": (5, _scale_and_offset),
    "Q8_0": (8, _scale),
    "IQ4_NL": (4, _scale),
    "MXFP4": (4, _power_of_two),
    "TQ1_0": (2, _scale_at_end),
    "TQ2_0": (2, _scale_at_end),
    "Q2_K": (2, _sixteen_groups_with_offsets),
    "Q3_K": (3, _sixteen_narrow_groups),
    "Q4_K": (4, _eight_groups),
    "Q5_K": (5, _eight_groups),
    "Q6_K": (6, _sixteen_groups),
}


def coded_weight(tensor: Any, values: Tensor) -> CodedWeight:
    """`values` are the tensor's, decoded, as [N, K]."""
    if not values.isfinite().all():
        raise ValueError(f"{tensor.name} has a scale that is infinite or NaN")
    bits, read = BLOCK_TYPES[tensor.tensor_type.name]
    _, block_bytes = gguf.GGML_QUANT_SIZES[tensor.tensor_type]
    scaling = read(np.asarray(tensor.data).reshape(-1, block_bytes))
    halves = torch.from_numpy(scaling.halves)
    if scaling.multiples is not None:
        return _in_superblocks(values, bits, halves, torch.from_numpy(scaling.multiples))

    scales, *offsets = (each.reshape(len(values), -1) for each in halves.unbind(1))
    divisors = _nonzero(scales, *offsets)
    levels, group = _levels(values, divisors, *offsets), values.shape[1] // scales.shape[1]
    if tensor.tensor_type.name in _CODEBOOKS:
        codebook = torch.tensor(_CODEBOOKS[tensor.tensor_type.name], dtype=torch.float32)
        codes = torch.searchsorted(codebook, levels, out_int32=True).to(torch.uint8)
        return CodedWeight(CodebookFormat(bits, group), codes, scales, None, codebook)
    stored = IntegerFormat(bits, group)
    if not offsets:
        return CodedWeight(stored, levels.to(torch.int8), scales)
    # These levels start at 0, and codes are signed. The offset becomes a fractional zero point.
    codes = levels.clamp_(0, (1 << bits) - 1).add_(stored.lowest).to(torch.int8)
    return CodedWeight(stored, codes, divisors, stored.lowest - offsets[0] / divisors)


def _nonzero(scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """Gives a scale to each group that has none, and so is all its offset.

    It gets the offset's own size, beside which a zero point keeps all of that offset's digits.
    """
    stand_in = 1.0 if offsets is None else torch.where(offsets == 0, 1.0, offsets.abs())
    return torch.where(scales == 0, stand_in, scales)


def _in_superblocks(values: Tensor, bits: int, factors: Tensor, multiples: Tensor) -> CodedWeight:
    """`factors` are [blocks, 1 or 2], and `multiples` [blocks, 1 or 2, groups]."""
    # A zero point is an offset over a scale. A group with no scale gets one, and codes of 0.
    has_no_scale = (factors[:, :1] == 0) | (multiples[:, 0] == 0)
    multiples[:, 0][has_no_scale] = 1
    factors[:, 0] = _nonzero(*factors.unbind(1))

    def by_row(table: Tensor) -> list[Tensor]:
        return [each.reshape(len(values), -1) for each in table.unbind(1)]

    scales, *subtracted = by_row(multiples * factors[..., None])
    levels = _levels(values, scales, *(-each for each in subtracted))
    if subtracted:
        levels.clamp_(0, (1 << bits) - 1)
    stored = SuperblockFormat(bits, values.shape[1] // scales.shape[1])
    factors = factors.view(len(values), -1, factors.shape[1])
    return replace(CodedWeight(stored, levels.to(torch.int8), *by_row(multiples)), factors=factors)


def _levels(values: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    groups = values.view(*scales.shape, -1)
    groups = groups if offsets is None else groups - offsets[..., None]
    return groups.div(scales[..., None]).round_().flatten(1)
