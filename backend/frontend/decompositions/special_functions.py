"""The error function's relatives, the gamma function's, and Bessel's I0."""

import math

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import as_float, polynomial
from vkq.backend.frontend.registry import decomposes

# The Chebyshev fit of Press et al., "Numerical Recipes". Its relative error is under 1.2e-7.
_ERFC = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)
# Giles, "Approximating the erfinv function" (2010).
_ERFINV_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_ERFINV_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B2, B4, ...
_SHIFT = 6  # Stirling's series holds from here, so a smaller x is moved up by as much


@decomposes("aten.erfc")
def erfc(x: Tensor) -> Tensor:
    size = as_float(x).abs()
    t = 1 / (1 + size / 2)
    tail = t * (polynomial(t, _ERFC) - size * size).exp()
    return torch.where(x < 0, 2 - tail, tail)


@decomposes("aten.erfinv")
def erfinv(x: Tensor) -> Tensor:
    x = as_float(x)
    w = -((1 - x) * (1 + x)).log()
    centre, tails = polynomial(w - 2.5, _ERFINV_CENTRE), polynomial(w.sqrt() - 3, _ERFINV_TAILS)
    return x * torch.where(x.abs() == 1, math.inf, torch.where(w < 5, centre, tails))


def _turn(x: Tensor) -> Tensor:
    """pi * x, less whole multiples of pi, which would only cost precision."""
    return math.pi * (x - x.round())


def _steps_from(x: Tensor, count: int = _SHIFT) -> Tensor:
    return x.unsqueeze(-1) + torch.arange(count)


@decomposes("aten.lgamma")
def lgamma(x: Tensor) -> Tensor:
    x = as_float(x)
    mirrored = torch.where(x < 0, 1 - x, x)
    is_small = mirrored < _SHIFT
    z = torch.where(is_small, mirrored + _SHIFT, mirrored)
    series = polynomial(1 / (z * z), [1 / 1260, -1 / 360, 1 / 12]) / z
    stirling = (z - 0.5) * (z.log() - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    positive = stirling - torch.where(is_small, _steps_from(mirrored).prod(-1).log(), 0.0)
    positive = torch.where((mirrored == 1) | (mirrored == 2), 0.0, positive)
    reflected = (math.pi / _turn(x).sin().abs()).log() - positive
    return torch.where(x.isinf(), math.inf, torch.where(x < 0, reflected, positive))


@decomposes("aten.digamma")
def digamma(x: Tensor) -> Tensor:
    x = as_float(x)
    mirrored = torch.where(x < 0, 1 - x, x)
    z = mirrored + _SHIFT
    series = polynomial(1 / (z * z), [1 / 240, -1 / 252, 1 / 120, -1 / 12, 0])
    positive = z.log() - 0.5 / z + series - (1 / _steps_from(mirrored)).sum(-1)
    reflected = torch.where(x == x.floor(), math.nan, positive - math.pi / _turn(x).tan())
    return torch.where(x == 0, -1 / x, torch.where(x < 0, reflected, positive))


def _hurwitz_zeta(power: int, x: Tensor) -> Tensor:
    """The sum of (x + k)^-power over all k >= 0, for x >= 0, by the Euler-Maclaurin formula."""
    shift = _SHIFT + power
    z = x + shift
    corrections = [
        bernoulli * math.perm(power + 2 * j, 2 * j + 1) / math.factorial(2 * j + 2)
        for j, bernoulli in enumerate(_BERNOULLI)
    ]
    tail = 1 / (power - 1) + (0.5 + polynomial(1 / (z * z), corrections[::-1]) / z) / z
    return _steps_from(x, shift).pow(-power).sum(-1) + z.pow(1 - power) * tail


@decomposes("aten.polygamma")
def polygamma(order: int, x: Tensor) -> Tensor:
    if order == 0:
        return digamma(x)
    x, sign = as_float(x), (-1) ** (order + 1)
    # From a negative x, the terms are those of all numbers with its fraction, less the far ones.
    fraction = x - x.floor()
    starts = torch.stack([torch.where(x < 0, fraction, x), 1 - fraction, 1 - x.clamp(max=0)])
    upwards, downwards, far = _hurwitz_zeta(order + 1, starts).unbind()
    total = upwards + torch.where(x < 0, sign * (downwards - far), 0.0)
    return total * float(sign * math.factorial(order))


@decomposes("aten.i0")
def i0(x: Tensor) -> Tensor:
    size = as_float(x).abs()
    ratios = (size.unsqueeze(-1) / (2 * torch.arange(1, 25))).square()  # of each term to the last
    series = 1 + ratios.cumprod(-1).sum(-1)
    coefficients = [59535 / 262144, 3675 / 32768, 75 / 1024, 9 / 128, 1 / 8, 1]
    asymptote = size.exp() / (2 * math.pi * size).sqrt() * polynomial(1 / size, coefficients)
    return torch.where(size < 16, series, asymptote)
