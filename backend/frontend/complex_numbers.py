"""A complex tensor as two real ones. Kernels know no complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch.utils._pytree import register_dataclass, tree_leaves

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Complex(Generic[_Part]):
    """Of tensors in a decomposition, and of values in the importer."""

    real: _Part
    imag: _Part

    def map(self, change: Callable[[_Part], Any]) -> Complex[Any]:
        return Complex(change(self.real), change(self.imag))


register_dataclass(Complex)


def holds_complex(traced: object) -> bool:
    """Of what tracing knows of a node: a tensor, a number, or several."""
    return any(isinstance(each, torch.Tensor) and each.is_complex() for each in tree_leaves(traced))
