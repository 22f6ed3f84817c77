"""Elementary functions that need no function of their own in the kernels."""

import math
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import as_float
from vkq.backend.frontend.registry import decomposes

_HUGE = 1e9  # from here on, x^2 + 1 is x^2, and may soon overflow


@decomposes("aten.atan")
def atan(x: Tensor) -> Tensor:
    return torch.atan2(x, torch.ones(()))


def _other_side(x: Tensor) -> Tensor:
    """sqrt(1 - x^2), in a form that stays exact near 1."""
    return ((1 - x) * (1 + x)).sqrt()


@decomposes("aten.asin")
def asin(x: Tensor) -> Tensor:
    return torch.atan2(x, _other_side(as_float(x)))


@decomposes("aten.acos")
def acos(x: Tensor) -> Tensor:
    return torch.atan2(_other_side(as_float(x)), x)


@decomposes("aten.asinh")
def asinh(x: Tensor) -> Tensor:
    size = as_float(x).abs()
    usual = (size + size * size / (1 + (1 + size * size).sqrt())).log1p()
    return torch.where(size < _HUGE, usual, size.log() + math.log(2)).copysign(x)


@decomposes("aten.acosh")
def acosh(x: Tensor) -> Tensor:
    above = as_float(x) - 1
    usual = (above + above.sqrt() * (above + 2).sqrt()).log1p()
    return torch.where(above < _HUGE, usual, above.log() + math.log(2))


@decomposes("aten.atanh")
def atanh(x: Tensor) -> Tensor:
    return (x.log1p() - (-as_float(x)).log1p()) / 2


@decomposes("aten.exp2")
def exp2(x: Tensor) -> Tensor:
    return torch.pow(2.0, as_float(x))


@decomposes("aten.ldexp.Tensor")
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """In three steps, since the power alone may lie beyond fp32's range."""
    exponent = exponent.clamp(-300, 300)
    third = (exponent / 3).trunc()
    return x * exp2(third) * exp2(third) * exp2(exponent - 2 * third)


@decomposes("aten.hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    longer, shorter = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    slope = torch.where(longer == 0, 0.0, shorter / longer)
    return torch.where(x.isinf() | y.isinf(), math.inf, longer * (1 + slope * slope).sqrt())


@decomposes("aten.fmax")
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x >= y), x, y)


@decomposes("aten.fmin")
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.isnan() | (x <= y), x, y)


@decomposes("aten.angle")
def angle(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), math.nan, torch.where(x < 0, math.pi, 0.0))


@decomposes("aten.round.decimals")
def round_to_decimals(x: Tensor, decimals: int) -> Tensor:
    power = 10.0 ** abs(decimals)
    return (x * power).round() / power if decimals >= 0 else (x / power).round() * power


@decomposes("aten.pow.Tensor_Scalar")
def integer_power(x: Tensor, exponent: int) -> Any:
    if x.is_floating_point() or not isinstance(exponent, int) or not 0 <= exponent < 32:
        return NotImplemented
    if exponent == 0:
        return torch.ones_like(x)
    root = x ** (exponent // 2)
    return root * root * x if exponent % 2 else root * root
