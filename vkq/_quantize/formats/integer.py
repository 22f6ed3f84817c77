"""Signed integers: a code is its own level."""

import torch
from torch import Tensor

from vkq._quantize.weight_format import WEIGHT_FORMATS, CodedWeight, WeightFormat


@WEIGHT_FORMATS.register("integer")
class IntegerFormat(WeightFormat):
    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1)

    def nearest_levels(self, steps: Tensor) -> Tensor:
        return steps.round().clamp_(self.lowest, -self.lowest - 1)

    def codes_of(self, levels: Tensor) -> Tensor:
        return levels.to(torch.int8)

    def stored_tensors(self, coded: CodedWeight) -> list[Tensor]:
        no_zeros = torch.zeros_like(coded.scales, dtype=torch.int8)
        return [coded.codes, coded.scales, no_zeros if coded.zeros is None else coded.zeros]

    def decode(self, stored: tuple[Tensor, ...], dtype: torch.dtype) -> Tensor:
        codes, scales, zeros = stored
        weight: Tensor = torch.ops.torchao.dequantize_affine(
            codes, (1, self.group), scales, zeros, torch.int8, self.lowest, -self.lowest - 1, dtype
        )
        return weight
