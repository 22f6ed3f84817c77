"""Floats that follow from a call's sizes, such as `width / 640`.

The host works them out in fp64, as Python does, so that `int(height * scale)` is eager's size.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from vkq.backend.ir.sizes import Expression, Size, lower_bound, upper_bound

_LIMIT = 1 << 62  # stands for no bound


@dataclass(frozen=True)
class Real:
    bits: Size  # of its fp64
    low: float = field(compare=False)
    high: float = field(compare=False)


Number: TypeAlias = Real | Size | float


def real(number: Number) -> Real:
    if isinstance(number, Real):
        return number
    if isinstance(number, Expression):
        return Real(_bits("ToReal", number, number), lower_bound(number), upper_bound(number))
    (bits,) = struct.unpack("<q", struct.pack("<d", number))
    return Real(bits, number, number)


def _bits(opcode: str, a: Size, b: Size) -> Expression:
    return Expression(opcode, a, b, -(1 << 63), 1 << 63)


def _monotonic(opcode: str, a: Number, b: Number, apply: Callable[[float, float], float]) -> Real:
    a, b = real(a), real(b)
    corners = [apply(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    bits = _bits(opcode, a.bits, b.bits)
    if any(map(math.isnan, corners)):
        return Real(bits, -math.inf, math.inf)
    return Real(bits, min(corners), max(corners))


def add(a: Number, b: Number) -> Real:
    return _monotonic("RealAdd", a, b, operator.add)


def multiply(a: Number, b: Number) -> Real:
    return _monotonic("RealMultiply", a, b, lambda x, y: x * y if x and y else 0.0)


def negate(a: Number) -> Real:
    return multiply(a, -1.0)


def divide(a: Number, b: Number) -> Real:
    """A division by zero fails the call, so a divisor that is a size counts as at least 1."""
    divisor = real(b)
    if isinstance(b, Expression) and divisor.low == 0:
        divisor = Real(divisor.bits, 1, divisor.high)
    may_be_zero = divisor.low <= 0 <= divisor.high
    return _monotonic("RealDivide", a, divisor, lambda x, y: math.nan if may_be_zero else x / y)


def power(a: Number, b: Number) -> Real:
    return Real(_bits("RealPower", real(a).bits, real(b).bits), -math.inf, math.inf)


def maximum(a: Number, b: Number) -> Real:
    return _monotonic("RealMaximum", a, b, max)


def minimum(a: Number, b: Number) -> Real:
    return negate(maximum(negate(a), negate(b)))


def _to_integer(opcode: str, number: Real, rounded: Callable[[float], int]) -> Size:
    low, high = (rounded(min(max(end, -_LIMIT), _LIMIT)) for end in (number.low, number.high))
    return low if low == high else Expression(opcode, number.bits, number.bits, low, high)


def floor(a: Number) -> Size:
    return _to_integer("RealFloor", real(a), math.floor)


def ceil(a: Number) -> Size:
    return 0 - floor(negate(a))


def truncate(a: Number) -> Size:
    return floor(maximum(a, 0.0)) - floor(maximum(negate(a), 0.0))


def round_to_even(a: Number) -> Size:
    return _to_integer("RealRound", real(a), round)


def float32_word(number: Real) -> Size:
    """Returns the bits that a kernel gets."""
    return Expression("RealToWord", number.bits, number.bits, 0, (1 << 32) - 1)
