"""Searches for each group's scale."""

import torch
from torch import Tensor

from vkq._quantize.weight_format import WeightFormat

# Where a group's extreme is tried, as a multiple of the lowest level. Past 1 it is clipped, which
# gives the other weights finer steps. Below 0 it goes to the other end, which has a level less.
_STRETCHES = (1.0, 0.88, 0.92, 0.96, 1.04, 1.08, 1.13, 1.19, 1.27, -0.8, -0.87, -0.94)
# For positive scales, the extreme's size is tried at these multiples of the lowest level's.
_POSITIVE_STRETCHES = (0.875, 0.8, 0.84, 0.91, 0.94, 0.97, 1.0, 1.03, 1.07, 1.11, 1.16, 1.22)
_BYTE_STRETCHES = (127 / 128, 1.02, 1.05, 1.1)

_HALF = torch.finfo(torch.half)


def searched_scales(groups: Tensor, importance: Tensor, stored: WeightFormat) -> Tensor:
    """Returns the scales with the least weighted squared error, for [rows, groups, size].

    A signed scale lets the extreme have the lowest level, whatever its sign.
    """
    extremes = groups.gather(2, groups.abs().argmax(2, keepdim=True))
    stretches: tuple[float, ...] = _STRETCHES
    if not stored.has_signed_scales:
        extremes = -extremes.abs()
        stretches = _BYTE_STRETCHES if stored.bits == 8 else _POSITIVE_STRETCHES
    unit = groups / torch.where(extremes == 0, 1.0, extremes)
    weighted = unit * importance

    best_scales, best_gains = torch.zeros_like(extremes), torch.zeros_like(extremes)
    for stretch in stretches:
        levels = stored.nearest_levels(unit * (stored.lowest * stretch))
        # For these levels, least squares gives the scale, and how much of the error it removes.
        products = (levels * weighted).sum(2, keepdim=True)
        squares = levels.square_().mul_(importance).sum(2, keepdim=True)
        scales = products / squares.clamp_(min=torch.finfo().tiny)
        gains = products * scales
        best_scales = torch.where(gains > best_gains, scales, best_scales)
        best_gains = torch.maximum(gains, best_gains)
    return best_scales * extremes + 0.0  # with no -0.0


def in_16_bits(scales: Tensor, model_dtype: torch.dtype) -> Tensor:
    """Rounds a layer's scales to fp16, or to bf16 if they lie outside its range.

    None becomes zero or subnormal, which a GPU may flush. A scale may rise by up to two times for
    that, and no more: a norm that follows would blow up the error of a small row.
    """
    sizes = scales.abs()
    used = sizes[sizes > 0]
    are_too_small = used.median() < 2 * _HALF.tiny or (used < _HALF.tiny / 2).any()
    fits_half = sizes.max() <= _HALF.max and not are_too_small
    dtype = torch.half if fits_half else torch.bfloat16
    dtype = model_dtype if model_dtype.itemsize == 2 else dtype
    least = max(torch.finfo(dtype).tiny, 2.0**-100)
    return sizes.clamp(min=least).copysign(scales).to(dtype).float()
