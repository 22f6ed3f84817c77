"""Four-bit codes into a table of 16 levels, which fit in int8."""

import torch
from torch import Tensor

from vkq._ops.codebook import dequantize_scaled_codebook
from vkq._quantize.weight_format import WEIGHT_FORMATS, CodedWeight, WeightFormat

# Fitted by Lloyd's algorithm to groups of 32 with searched scales, from a distribution whose tails
# are a little heavier than a normal one's (Student's, with 12 degrees of freedom).
CODEBOOK = torch.tensor(
    [-127, -98, -77, -60, -45, -32, -21, -10, 0, 11, 22, 34, 47, 62, 81, 105], dtype=torch.float32
)

# The nearest entry changes only at multiples of a half, so each half has one answer.
_HALVES = torch.arange(-256, 256) / 2 + 0.25
_NEAREST_ENTRY = CODEBOOK[(_HALVES[:, None] - CODEBOOK).abs().argmin(1)]


@WEIGHT_FORMATS.register("codebook")
class CodebookFormat(WeightFormat):
    is_vkq_only = True

    @property
    def lowest(self) -> int:
        return int(CODEBOOK[0])

    def nearest_levels(self, steps: Tensor) -> Tensor:
        halves = (steps * 2).add_(256).clamp_(0, 511).int()
        return _NEAREST_ENTRY.index_select(0, halves.flatten()).view(steps.shape)

    def codes_of(self, levels: Tensor) -> Tensor:
        return torch.searchsorted(CODEBOOK, levels.contiguous()).to(torch.uint8)

    def stored_tensors(self, coded: CodedWeight) -> list[Tensor]:
        codebook = CODEBOOK if coded.codebook is None else coded.codebook
        return [coded.codes, coded.scales[..., None], codebook.view(-1, 1, 1).clone()]

    def decode(self, stored: tuple[Tensor, ...], dtype: torch.dtype) -> Tensor:
        codes, scales, codebook = stored
        weight: Tensor = dequantize_scaled_codebook(codes, codebook, scales, dtype)
        return weight
