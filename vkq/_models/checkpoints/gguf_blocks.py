"""From llama.cpp's blocks to codes and scales: value = level * scale + offset.

Only the scales and offsets are read here. The codes then follow from the decoded values.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import gguf
import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from vkq._quantize.formats.codebook import CodebookFormat
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.weight_format import CodedWeight

_Array: TypeAlias = npt.NDArray[Any]
# From [blocks, bytes] to the scales and the offsets, as [blocks, groups].
_Reader: TypeAlias = Callable[[_Array], tuple[_Array, _Array | None]]


def _half_at(blocks: _Array, start: int) -> _Array:
    return blocks[:, start : start + 2].copy().view(np.float16).astype(np.float32)


def _scale(blocks: _Array) -> tuple[_Array, None]:
    return _half_at(blocks, 0), None


def _scale_and_offset(blocks: _Array) -> tuple[_Array, _Array]:
    return _half_at(blocks, 0), _half_at(blocks, 2)


def _eight_groups(blocks: _Array) -> tuple[_Array, _Array]:
    """Each has a 6-bit multiple of the block's scale, and one of its offset."""
    scales, minimums = gguf.quants.Q4_K.get_scale_min(blocks[:, 4:16])
    return _half_at(blocks, 0) * scales, -_half_at(blocks, 2) * minimums


def _sixteen_groups(blocks: _Array) -> tuple[_Array, None]:
    """Each has an int8 multiple of the block's scale."""
    return _half_at(blocks, 208) * blocks[:, 192:208].view(np.int8), None


BLOCK_TYPES: dict[str, tuple[int, _Reader]] = {
    "Q4_0": (4, _scale),
    "Q4_1": (4, _scale_and_offset),
    "Q5_0": (5, _scale),
    "Q5_1": (5, _scale_and_offset),
    "Q8_0": (8, _scale),
    "IQ4_NL": (4, _scale),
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
    scales, offsets = (
        None if each is None else torch.from_numpy(each).view(len(values), -1, 1)
        for each in read(np.asarray(tensor.data).reshape(-1, block_bytes))
    )
    assert scales is not None
    groups = values.view(*scales.shape[:2], -1)
    divisors = torch.where(scales == 0, 1.0, scales)  # such a group is all its offset
    levels = (groups if offsets is None else groups - offsets).div(divisors).round_().flatten(1)
    if tensor.tensor_type.name == "IQ4_NL":
        codebook = torch.tensor(gguf.quants.IQ4_NL.kvalues, dtype=torch.float32)
        codes = torch.searchsorted(codebook, levels, out_int32=True).to(torch.uint8)
        return CodedWeight(
            CodebookFormat(bits, groups.shape[2]), codes, scales[..., 0], None, codebook
        )
    stored = IntegerFormat(bits, groups.shape[2])
    if offsets is None:
        return CodedWeight(stored, levels.to(torch.int8), scales[..., 0])
    # These levels start at 0, and codes are signed. The offset becomes a fractional zero point.
    codes = levels.clamp_(0, (1 << bits) - 1).add_(stored.lowest).to(torch.int8)
    zeros = stored.lowest - offsets / divisors
    return CodedWeight(stored, codes, divisors[..., 0], zeros[..., 0])
