"""What several decompositions need."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from vkq.backend.frontend.symbols import bounds_of
from vkq.backend.ir.refusal import Unsupported


def static(size: Any, noun: str) -> int:
    if not isinstance(size, int):
        raise Unsupported(f"{noun} must be static")
    return size


@contextmanager
def only_reshaping(x: Any) -> Iterator[None]:
    """PyTorch branches on sizes to find a reshape's strides. The traced call holds for any size."""
    shape_env = x.fake_mode.shape_env
    if shape_env is None:
        yield
        return
    with patch.object(shape_env, "_error_on_new_guards", False), shape_env.suppress_guards():
        yield


def largest(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else bounds_of(size)[1]


def as_float(x: Tensor) -> Tensor:
    return x.to(torch.float32)


def size_as_float(size: Any) -> Tensor:
    """The host works out only integers, so a dynamic size enters float arithmetic as a tensor."""
    return as_float(torch.full((), size, dtype=torch.int64))


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """From the highest power down, by Horner's rule."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def along(vector: Tensor, dimension: int, rank: int) -> Tensor:
    """Shaped to broadcast along that dimension of a tensor. A matrix takes the next one too."""
    for _ in range(rank - dimension % rank - vector.dim()):
        vector = vector.unsqueeze(-1)
    return vector


def indexed(x: Tensor, *indices: Tensor | None) -> Tensor:
    """x[indices], with None for ":". Python's brackets would read a 0-d index on the host."""
    picked: Tensor = torch.ops.aten.index(x, indices)
    return picked


def windows_along(x: Tensor, dimension: int, places: Tensor) -> Tensor:
    """With that dimension as two: [windows, taps], which `places` fills with positions in it."""
    return indexed(x, *[None] * (dimension % x.dim()), places)
