"""Lets operators that ship without a shape function be traced."""

from functools import partial
from typing import Any

import executorch.exir  # noqa: F401  (declares mixed_mm and mixed_linear)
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


def _values_and_mask(x: torch.Tensor, *_: object) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty_like(x), torch.empty_like(x, dtype=torch.bool)


def _values(x: torch.Tensor, *_: object) -> torch.Tensor:
    return torch.empty_like(x)


# Without these, PyTorch runs each on zeros to find its shapes, which it cannot for dynamic ones.
_aten = torch.library.Library("aten", "IMPL")
for _name, _shapes in [
    ("fake_quantize_per_tensor_affine_cachemask", _values_and_mask),
    ("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", _values_and_mask),
    ("fake_quantize_per_channel_affine_cachemask", _values_and_mask),
    ("_fake_quantize_learnable_per_tensor_affine", _values),
    ("_fake_quantize_learnable_per_channel_affine", _values),
]:
    if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{_name}", "Meta"):
        _aten.impl(_name, _shapes, "Meta")


def _mixed_mm(
    x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor, zero_points: torch.Tensor | None
) -> torch.Tensor:
    weight = codes.float() - (0 if zero_points is None else zero_points[:, None])
    return ((x * scales).float() @ weight).to(x.dtype)


def _mixed_linear(
    x: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    zero_points: torch.Tensor | None,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    def spread(table: torch.Tensor) -> torch.Tensor:
        groups = table.reshape(len(codes), -1)
        return groups.repeat_interleave(-(-codes.shape[1] // groups.shape[1]), 1)[
            :, : codes.shape[1]
        ]

    weight = (codes.float() - (0 if zero_points is None else spread(zero_points))) * spread(scales)
    return torch.nn.functional.linear(x.float(), weight).to(dtype or x.dtype)


# ExecuTorch declares these two with no kernel at all. One in PyTorch's operators also traces.
_decomposed = torch.library.Library("quantized_decomposed", "IMPL")
for _name, _kernel in [("mixed_mm", _mixed_mm), ("mixed_linear", _mixed_linear)]:
    _key = "CompositeExplicitAutograd"
    if not torch._C._dispatch_has_kernel_for_dispatch_key(f"quantized_decomposed::{_name}", _key):
        _decomposed.impl(_name, _kernel, _key)
