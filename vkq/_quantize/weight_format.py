"""What a quantized weight consists of: weight = (level of the code - zero) * scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from vkq._registry import Registry


@dataclass(frozen=True)
class WeightFormat(ABC):
    """One way to store a weight. Each is a file of formats/, which a scheme names."""

    # Whether it lowers only with vkq. Others avoid negative scales, which XNNPACK refuses.
    is_vkq_only: ClassVar[bool] = False

    bits: int
    group: int  # neighbours in a row that share a scale
    has_signed_scales: bool = False

    @property
    @abstractmethod
    def lowest(self) -> int:
        """The level of the greatest magnitude."""

    @abstractmethod
    def nearest_levels(self, steps: Tensor) -> Tensor:
        """Rounds weights that have been divided by their scales."""

    @abstractmethod
    def codes_of(self, levels: Tensor) -> Tensor:
        """Returns the codes that stand for these levels."""

    @abstractmethod
    def stored_tensors(self, coded: "CodedWeight") -> list[Tensor]:
        """Returns the tensors that a layer holds in place of its weight, the codes first."""

    @abstractmethod
    def decode(self, stored: tuple[Tensor, ...], dtype: torch.dtype) -> Tensor:
        """Computes the weight from those tensors, by operators that the compiler fuses."""


WEIGHT_FORMATS = Registry[type[WeightFormat]]("vkq._quantize.formats")


@dataclass(frozen=True)
class CodedWeight:
    format: WeightFormat
    codes: Tensor  # [N, K]
    scales: Tensor  # [N, groups]
    zeros: Tensor | None = None  # [N, groups]
    codebook: Tensor | None = None  # in place of the format's own

    def with_rows(self, order: Tensor) -> "CodedWeight":
        zeros = None if self.zeros is None else self.zeros[order]
        return replace(self, codes=self.codes[order], scales=self.scales[order], zeros=zeros)


def joined(parts: list[CodedWeight]) -> CodedWeight | None:
    """Returns one weight with the rows of all the parts, or None if their formats differ."""
    first = parts[0]
    if any((p.format, p.zeros is None) != (first.format, first.zeros is None) for p in parts):
        return None
    zeros = [each.zeros for each in parts if each.zeros is not None]
    return replace(
        first,
        codes=torch.cat([each.codes for each in parts]),
        scales=torch.cat([each.scales for each in parts]),
        zeros=torch.cat(zeros) if zeros else None,
    )
