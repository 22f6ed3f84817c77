"""Integers that are known only at run time, as expressions with bounds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TypeAlias


@dataclass(frozen=True)
class Expression:
    """`==` compares structure. Use `equal` for a run-time comparison."""

    opcode: str  # a name from Opcode in plan.fbs
    a: Size
    b: Size
    low: int = field(compare=False)
    high: int = field(compare=False)

    @cached_property
    def _hash(self) -> int:
        return hash((self.opcode, self.a, self.b))

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        raise TypeError("a run-time size has no truth value at export")

    def __add__(self, other: Size) -> Size:
        if other == 0:
            return self
        if isinstance(other, int) and self.opcode == "Add" and isinstance(self.b, int):
            return self.a + (self.b + other)
        return _make(
            "Add", self, other, self.low + lower_bound(other), self.high + upper_bound(other)
        )

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        if isinstance(other, int):
            return self + -other
        if self.opcode == "Add" and other in (self.a, self.b):
            return self.b if other == self.a else self.a
        return 0 if self == other else other.__rsub__(self)

    def __rsub__(self, other: Size) -> Size:
        return _make(
            "Subtract", other, self, lower_bound(other) - self.high, upper_bound(other) - self.low
        )

    def __mul__(self, other: Size) -> Size:
        return _from_factors([*_factors(self), *_factors(other)])

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return _remainder(self, other)

    def __rmod__(self, other: int) -> Size:
        return _remainder(other, self)


Size: TypeAlias = int | Expression
Shape: TypeAlias = tuple[Size, ...]


def lower_bound(size: Size) -> int:
    return size if isinstance(size, int) else size.low


def upper_bound(size: Size) -> int:
    return size if isinstance(size, int) else size.high


def _make(opcode: str, a: Size, b: Size, low: int, high: int) -> Size:
    return low if low == high else Expression(opcode, a, b, low, high)


def _monotonic(opcode: str, a: Size, b: Size, apply: Callable[[int, int], int]) -> Size:
    corners = [
        apply(x, y)
        for x in (lower_bound(a), upper_bound(a))
        for y in (lower_bound(b), upper_bound(b))
    ]
    return _make(opcode, a, b, min(corners), max(corners))


def _factors(size: Size) -> list[Size]:
    if isinstance(size, Expression) and size.opcode == "Multiply":
        return [*_factors(size.a), *_factors(size.b)]
    return [size]


def _order(size: Size) -> str:
    if isinstance(size, int):
        return str(size)
    return f"{size.opcode}({_order(size.a)},{_order(size.b)})"


def _from_factors(factors: list[Size]) -> Size:
    """Products have one canonical form, so that equal strides compare equal."""
    coefficient = reduce(operator.mul, (f for f in factors if isinstance(f, int)), 1)
    terms: list[Size] = sorted((f for f in factors if not isinstance(f, int)), key=_order)
    if coefficient != 1 or not terms:
        terms.append(coefficient)
    return reduce(lambda a, b: _monotonic("Multiply", a, b, operator.mul), terms)


def exact_quotient(a: Size, b: Size) -> Size | None:
    """a / b, if b divides a whatever the inputs are."""
    remaining = _factors(a)
    for factor in _factors(b):
        if factor in remaining:
            remaining.remove(factor)
            continue
        last = remaining[-1] if remaining else 1
        if not (
            isinstance(factor, int) and isinstance(last, int) and factor and last % factor == 0
        ):
            return 0 if a == 0 else None
        remaining[-1:] = [last // factor]
    return _from_factors(remaining)


def is_multiple(size: Size, factor: int) -> bool:
    """Whatever the inputs are."""
    return exact_quotient(size, factor) is not None


def _divide(a: Size, b: Size) -> Size:
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    b = maximum(b, 1)  # sizes divide only by zero where the tensor is empty
    return _monotonic("FloorDivide", a, b, operator.floordiv)


def _remainder(a: Size, b: Size) -> Size:
    if exact_quotient(a, b) is not None:
        return 0
    if lower_bound(a) >= 0 and upper_bound(a) < lower_bound(b):
        return a
    return _make("Modulo", a, maximum(b, 1), 0, max(upper_bound(b), 1) - 1)


def minimum(a: Size, b: Size) -> Size:
    if a == b or upper_bound(a) <= lower_bound(b):
        return a
    return b if upper_bound(b) <= lower_bound(a) else _monotonic("Minimum", a, b, min)


def maximum(a: Size, b: Size) -> Size:
    if a == b or lower_bound(a) >= upper_bound(b):
        return a
    return b if lower_bound(b) >= upper_bound(a) else _monotonic("Maximum", a, b, max)


def clamp(size: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(size, low), high)


def equal(a: Size, b: Size) -> Size:
    if a == b:
        return 1
    return _make(
        "Equal", a, b, 0, int(lower_bound(a) <= upper_bound(b) and lower_bound(b) <= upper_bound(a))
    )


def at_most(a: Size, b: Size) -> Size:
    if a == b:
        return 1
    return _make(
        "LessEqual",
        a,
        b,
        int(upper_bound(a) <= lower_bound(b)),
        int(lower_bound(a) <= upper_bound(b)),
    )


def ceil_div(a: Size, b: Size) -> Size:
    quotient = exact_quotient(a, b)
    return _divide(a + (maximum(b, 1) - 1), b) if quotient is None else quotient


def round_up(size: Size, multiple: int) -> Size:
    return ceil_div(size, multiple) * multiple


def power_of_two_at_most(number: int) -> int:
    """1 for any number below 2."""
    return 1 << (max(number, 1).bit_length() - 1)


def power_of_two_at_least(number: int) -> int:
    return 1 << (number - 1).bit_length()


def product(sizes: Iterable[Size]) -> Size:
    return _from_factors([factor for size in sizes for factor in _factors(size)])


def describe_size(size: Size) -> str:
    return str(size) if isinstance(size, int) else f"<={size.high}"


def describe(shape: Iterable[Size]) -> str:
    return f"[{', '.join(map(describe_size, shape))}]"
