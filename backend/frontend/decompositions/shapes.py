"""Other names for slices and for new tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vkq.backend.frontend.registry import decomposes


@decomposes("aten.narrow_copy")
def narrow(x: Tensor, dimension: int, start: int, length: int) -> Tensor:
    return x.narrow(dimension, start, length)


@decomposes("aten.unbind_copy.int")
def unbind(x: Tensor, dimension: int) -> tuple[Tensor, ...]:
    return x.unbind(dimension)


@decomposes("aten.empty_strided", "aten.empty_permuted")
def empty(shape: Sequence[int], _layout: object, dtype: torch.dtype | None, *_: object) -> Tensor:
    return torch.zeros(shape, dtype=dtype)
