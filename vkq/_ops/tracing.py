"""Lets operators that ship without a shape function be traced."""

from functools import partial
from typing import Any

import torch

_quantized = torch.library.Library("quantized", "IMPL")


def _bag_shape(
    bits: int,
    weight: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None = None,
    *rest: Any,
) -> torch.Tensor:
    include_last_offset = len(rest) == 6 and rest[5]
    bags = indices.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    return weight.new_empty(bags, (weight.shape[1] - 4) * (8 // bits), dtype=torch.float32)


for _bits in (4, 2):
    _name = f"embedding_bag_{_bits}bit_rowwise_offsets"
    if not torch._C._dispatch_has_kernel_for_dispatch_key(f"quantized::{_name}", "Meta"):
        _quantized.impl(_name, partial(_bag_shape, _bits), "Meta")
