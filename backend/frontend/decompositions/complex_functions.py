"""Powers, logarithms and trigonometry of complex tensors."""

import math
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.complex_numbers import Complex
from vkq.backend.frontend.decompositions.complex_arithmetic import (
    Parts,
    as_parts,
    divide,
    multiply,
    where,
)
from vkq.backend.frontend.decompositions.helpers import static
from vkq.backend.frontend.registry import decomposes_complex

_MOST_SQUARINGS = 6


def _times(factor: Tensor, magnitude: Tensor) -> Tensor:
    """An exact zero stays zero beside a magnitude that has overflowed."""
    return torch.where(
        (factor == 0) | (magnitude == 0), factor * magnitude.clamp(-1, 1), factor * magnitude
    )


@decomposes_complex("aten.exp")
def exp(x: Parts) -> Parts:
    root = (x.real / 2).exp()  # the whole may overflow, where its product with a cosine does not
    return Complex(x.imag.cos(), x.imag.sin()).map(lambda part: _times(_times(part, root), root))


@decomposes_complex("aten.log")
def log(x: Parts) -> Parts:
    return Complex(x.real.hypot(x.imag).log(), x.imag.atan2(x.real))


decomposes_complex("aten.log2")(lambda x: divide(log(x), math.log(2)))
decomposes_complex("aten.log10")(lambda x: divide(log(x), math.log(10)))
decomposes_complex("aten.reciprocal")(lambda x: divide(1.0, x))


@decomposes_complex("aten.sqrt")
def sqrt(x: Parts) -> Parts:
    """The larger part is found first, and the other by division, so that nothing cancels."""
    larger = (x.real.abs() / 2 + x.real.hypot(x.imag) / 2).sqrt()
    smaller = torch.where(larger == 0, 0.0, x.imag.abs() / (2 * larger))
    smaller = torch.where(x.imag.isinf(), math.inf, smaller)
    is_left = x.real < 0
    imag = torch.where(is_left, larger, smaller).copysign(x.imag)
    return Complex(torch.where(is_left, smaller, larger), imag)


decomposes_complex("aten.rsqrt")(lambda x: divide(1.0, sqrt(x)))


@decomposes_complex("aten.pow.Tensor_Scalar", "aten.pow.Tensor_Tensor", "aten.pow.Scalar")
def power(base: Any, exponent: Any) -> Parts:
    base = as_parts(base)
    if isinstance(exponent, int | float):
        if exponent == 0.5:
            return sqrt(base)
        if float(exponent).is_integer() and abs(exponent) < 2**_MOST_SQUARINGS:
            whole = _whole_power(base, abs(int(exponent)))
            return whole if exponent >= 0 else divide(1.0, whole)
    result = exp(multiply(log(base), exponent))
    is_zero = (base.real == 0) & (base.imag == 0) & (as_parts(exponent).real > 0)
    return where(is_zero, 0.0, result)


def _whole_power(base: Parts, exponent: int) -> Parts:
    if exponent == 0:
        return Complex(torch.ones_like(base.real), torch.zeros_like(base.real))
    if exponent == 1:
        return base
    root = _whole_power(base, exponent // 2)
    square = multiply(root, root)
    return multiply(square, base) if exponent % 2 else square


@decomposes_complex("aten.prod.dim_int")
def product_along(factors: Any, dimension: int, keeps: bool, _dtype: object = None) -> Parts:
    """Multiplies the halves of the axis together until one element is left."""
    x = as_parts(factors)
    if x.real.dim() == 0:
        return x
    length = static(x.real.shape[dimension], "the length of a complex product")
    if length == 0:
        zeros = x.real.sum(dimension, keeps)
        return Complex(zeros + 1, zeros)

    def part(whole: Parts, first: int, count: int) -> Parts:
        return whole.map(lambda each: each.narrow(dimension, first, count))

    odd_ones = []
    while length > 1:
        length, is_odd = divmod(length, 2)
        if is_odd:
            odd_ones.append(part(x, 2 * length, 1))
        x = multiply(part(x, 0, length), part(x, length, length))
    for each in odd_ones:
        x = multiply(x, each)
    return x if keeps else x.map(lambda each: each.squeeze(dimension))


decomposes_complex("aten.prod")(
    lambda x, _: product_along(as_parts(x).map(torch.flatten), 0, False)
)


@decomposes_complex("aten.sinh")
def sinh(x: Parts) -> Parts:
    return Complex(_times(x.imag.cos(), x.real.sinh()), _times(x.imag.sin(), x.real.cosh()))


@decomposes_complex("aten.cosh")
def cosh(x: Parts) -> Parts:
    return Complex(_times(x.imag.cos(), x.real.cosh()), _times(x.imag.sin(), x.real.sinh()))


@decomposes_complex("aten.tanh")
def tanh(x: Parts) -> Parts:
    """Kahan's form, in which nothing cancels. Past a real part of 20 it is 1 in fp32."""
    sine, tangent = x.real.clamp(-20, 20).sinh(), x.imag.tan()
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sine * sine
    return Complex(secant_squared * (1 + sine * sine).sqrt() * sine / divisor, tangent / divisor)


def _times_i(x: Parts) -> Parts:
    return Complex(-x.imag, x.real)


def _over_i(x: Parts) -> Parts:
    return Complex(x.imag, -x.real)


decomposes_complex("aten.sin")(lambda x: _over_i(sinh(_times_i(x))))
decomposes_complex("aten.cos")(lambda x: cosh(_times_i(x)))
decomposes_complex("aten.tan")(lambda x: _over_i(tanh(_times_i(x))))
