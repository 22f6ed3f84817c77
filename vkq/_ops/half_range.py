"""An operator that guards what goes into a KV cache of fp16."""

import torch
from torch import Tensor

from vkq._ops.state import check
from vkq.backend.operations.attention import CACHE_OVERFLOW, LARGEST_HALF

_library = torch.library.Library("vkq", "FRAGMENT")
_library.define("within_half(Tensor x) -> Tensor")


def within_half(x: Tensor) -> Tensor:
    """Returns `x`, and fails the call if an element lies beyond fp16's range.

    Earlier layers have written their caches by then, so on a device all later calls fail too.
    """
    checked: Tensor = torch.ops.vkq.within_half(x)
    return checked


def _within_half(x: Tensor) -> Tensor:
    return check(x, ~(x.abs() > LARGEST_HALF), CACHE_OVERFLOW)


_library.impl("within_half", _within_half, "CompositeImplicitAutograd")
