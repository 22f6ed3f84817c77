"""What a quantized weight consists of: weight = (level of the code - zero) * scale."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

# Fitted by Lloyd's algorithm to groups of 32 with searched scales, from a distribution whose tails
# are a little heavier than a normal one's (Student's, with 12 degrees of freedom).
CODEBOOK = torch.tensor(
    [-127, -98, -77, -60, -45, -32, -21, -10, 0, 11, 22, 34, 47, 62, 81, 105], dtype=torch.float32
)

# The nearest entry changes only at multiples of a half, so each half has one answer.
_HALVES = torch.arange(-256, 256) / 2 + 0.25
_NEAREST_ENTRY = CODEBOOK[(_HALVES[:, None] - CODEBOOK).abs().argmin(1)]


@dataclass(frozen=True)
class WeightFormat:
    bits: int
    group: int  # neighbours in a row that share a scale
    uses_codebook: bool = False  # or else a code is its own level
    has_signed_scales: bool = False

    @property
    def lowest(self) -> int:
        """The level of the greatest size."""
        return int(CODEBOOK[0]) if self.uses_codebook else -(1 << self.bits - 1)

    def nearest_levels(self, steps: Tensor) -> Tensor:
        """`steps` are weights divided by their scales."""
        if not self.uses_codebook:
            return steps.round().clamp_(self.lowest, -self.lowest - 1)
        halves = (steps * 2).add_(256).clamp_(0, 511).int()
        return _NEAREST_ENTRY.index_select(0, halves.flatten()).view(steps.shape)

    def codes_of(self, levels: Tensor) -> Tensor:
        if self.uses_codebook:
            return torch.searchsorted(CODEBOOK, levels.contiguous()).to(torch.uint8)
        return levels.to(torch.int8)


@dataclass(frozen=True)
class CodedWeight:
    format: WeightFormat
    codes: Tensor  # [N, K]: int8, or uint8 into the codebook
    scales: Tensor  # [N, groups]
    zeros: Tensor | None = None  # [N, groups]
    codebook: Tensor = CODEBOOK  # if the format uses one

    def with_rows(self, order: Tensor) -> "CodedWeight":
        zeros = None if self.zeros is None else self.zeros[order]
        return replace(self, codes=self.codes[order], scales=self.scales[order], zeros=zeros)
