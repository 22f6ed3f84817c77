"""Operations that can finish each value with an elementwise formula."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.terms import Computed, Term, loads
from vkq.backend.ir.values import Value


@dataclass(frozen=True)
class WithEpilogue(Operation):
    """Its result is a [rows, columns] view. The epilogue may load one operand of that shape."""

    epilogue: Term = field(default=Computed(), kw_only=True)

    @property
    def epilogue_loads(self) -> int:
        """The most that there may be."""
        return 1

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        return ((load.shape, results[0].shape) for load in loads(self.epilogue))


@dataclass(frozen=True, eq=False)
class ColumnAffine:
    """A constant factor and bias for each column, which cost a kernel nothing."""

    factors: torch.Tensor = field(default_factory=lambda: torch.ones((), dtype=torch.float64))
    biases: torch.Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))


IDENTITY = ColumnAffine()


@dataclass(frozen=True)
class WithColumnAffine(WithEpilogue):
    """The affine is applied before the epilogue."""

    affine: ColumnAffine = field(default=IDENTITY, kw_only=True)
