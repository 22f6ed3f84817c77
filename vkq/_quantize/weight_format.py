"""What a quantized weight consists of: weight = (level of the code - zero) * scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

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
    factors: Tensor | None = None  # [N, superblocks, 1 or 2], of the scales and any zeros

    def with_rows(self, order: Tensor) -> "CodedWeight":
        return replace(self, **{name: table[order] for name, table in self.tables().items()})

    def tables(self) -> dict[str, Any]:
        """Returns the fields that have a row for each of the weight's."""
        found = {name: getattr(self, name) for name in ("codes", "scales", "zeros", "factors")}
        return {name: table for name, table in found.items() if table is not None}


def joined(parts: list[CodedWeight]) -> CodedWeight | None:
    """Returns one weight with the rows of all the parts, or None if their formats differ."""
    first = parts[0]
    if any((p.format, p.zeros is None) != (first.format, first.zeros is None) for p in parts):
        return None
    whole: dict[str, Any] = {n: torch.cat([p.tables()[n] for p in parts]) for n in first.tables()}
    return replace(first, **whole)
