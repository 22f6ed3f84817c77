"""Finds scales that are float8 numbers times one factor, as NVFP4's and the MX formats' are."""

import torch
from torch import Tensor

# The largest float8 with each of the eight mantissas. A row's largest scale has one of those.
_LARGEST = (256.0, 448.0, 288.0, 320.0, 352.0, 384.0, 416.0, 240.0)
_ROUNDING = 3 * torch.finfo(torch.float32).eps


def as_float8_and_gains(scales: Tensor) -> tuple[Tensor, Tensor] | None:
    """Splits [N, groups] into float8 values, held as fp32, and a gain for each row.

    Returns None if some row has no such form, or if 16 bits for each scale would take less room.
    """
    if scales.is_meta or scales.shape[1] <= 4:
        return None
    scales = scales.float()
    largest = scales.abs().amax(1, keepdim=True).clamp(min=torch.finfo(torch.float32).tiny * 512)
    gains = torch.full_like(largest, torch.nan)
    for top in _LARGEST:
        tried = largest / top
        error = _in_float8(scales / tried) * tried - scales
        fits = (error.abs() <= _ROUNDING * scales.abs()).all(1, keepdim=True)
        gains = torch.where(fits & gains.isnan(), tried, gains)
    return None if gains.isnan().any() else (_in_float8(scales / gains), gains[:, 0])


def _in_float8(values: Tensor) -> Tensor:
    return values.to(torch.float8_e4m3fn).float()
