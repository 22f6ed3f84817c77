"""llama.cpp's K types: integers whose groups have small multiples of a superblock's fp16 factors.

weight = code * (multiple * factor) - offset's multiple * offset's factor

vkq reads this format from checkpoints, and does not quantize to it.
"""

import torch
from torch import Tensor

from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.weight_format import CodedWeight


class SuperblockFormat(IntegerFormat):
    """Its weights have the multiples as their `scales` and their `zeros`."""

    def stored_tensors(self, coded: CodedWeight) -> list[Tensor]:
        if coded.factors is None:
            raise ValueError("a layer of a GGUF K type cannot be given another weight")
        factors = [each.contiguous() for each in coded.factors.unbind(-1)]
        offsets = [] if coded.zeros is None else [coded.zeros, factors[1]]
        return [coded.codes, coded.scales, factors[0], *offsets]

    def decode(self, stored: tuple[Tensor, ...], dtype: torch.dtype) -> Tensor:
        codes, multiples, factors, *offsets = stored
        scales = _scaled(multiples, factors)
        zeros = _scaled(offsets[0], offsets[1]) / scales if offsets else None
        return _scaled(codes, scales, zeros, dtype)


def _scaled(
    codes: Tensor, scales: Tensor, zeros: Tensor | None = None, dtype: torch.dtype = torch.float32
) -> Tensor:
    block = 1, codes.shape[1] // scales.shape[1]
    values: Tensor = torch.ops.torchao.dequantize_affine(
        codes, block, scales, zeros, torch.int8, -128, 127, dtype
    )
    return values
