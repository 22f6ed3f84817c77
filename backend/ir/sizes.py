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

    operation: str  # a name from Operation in plan.fbs
    a: Size
    b: Size
    low: int = field(compare=False)
    high: int = field(compare=False)

    @cached_property
    def _hash(self) -> int:
        return hash((self.operation, self.a, self.b))

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        raise TypeError("a run-time size has no truth value at export")

    def __add__(self, other: Size) -> Size:
        if other == 0:
            return self
        if isinstance(other, int) and self.operation == "Add" and isinstance(self.b, int):
            return self.a + (self.b + other)
        return _make("Add", self, other, self.low + lower(other), self.high + upper(other))

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        if isinstance(other, int):
            return self + -other
        if self.operation == "Add" and other in (self.a, self.b):
            return self.b if other == self.a else self.a
        return 0 if self == other else other.__rsub__(self)

    def __rsub__(self, other: Size) -> Size:
        return _make("Subtract", other, self, lower(other) - self.high, upper(other) - self.low)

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


def lower(size: Size) -> int:
    return size if isinstance(size, int) else size.low


def upper(size: Size) -> int:
    return size if isinstance(size, int) else size.high


def _make(operation: str, a: Size, b: Size, low: int, high: int) -> Size:
    return low if low == high else Expression(operation, a, b, low, high)


def _monotonic(operation: str, a: Size, b: Size, apply: Callable[[int, int], int]) -> Size:
    corners = [apply(x, y) for x in (lower(a), upper(a)) for y in (lower(b), upper(b))]
    return _make(operation, a, b, min(corners), max(corners))


def _factors(size: Size) -> list[Size]:
    if isinstance(size, Expression) and size.operation == "Multiply":
        return [*_factors(size.a), *_factors(size.b)]
    return [size]


def _order(size: Size) -> str:
    if isinstance(size, int):
        return str(size)
    return f"{size.operation}({_order(size.a)},{_order(size.b)})"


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


def _divide(a: Size, b: Size) -> Size:
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    b = maximum(b, 1)  # sizes divide only by zero where the tensor is empty
    return _monotonic("FloorDivide", a, b, operator.floordiv)


def _remainder(a: Size, b: Size) -> Size:
    if exact_quotient(a, b) is not None:
        return 0
    if lower(a) >= 0 and upper(a) < lower(b):
        return a
    return _make("Modulo", a, maximum(b, 1), 0, max(upper(b), 1) - 1)


def minimum(a: Size, b: Size) -> Size:
    if a == b or upper(a) <= lower(b):
        return a
    return b if upper(b) <= lower(a) else _monotonic("Minimum", a, b, min)


def maximum(a: Size, b: Size) -> Size:
    if a == b or lower(a) >= upper(b):
        return a
    return b if lower(b) >= upper(a) else _monotonic("Maximum", a, b, max)


def clamp(size: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(size, low), high)


def equal(a: Size, b: Size) -> Size:
    if a == b:
        return 1
    return _make("Equal", a, b, 0, int(lower(a) <= upper(b) and lower(b) <= upper(a)))


def at_most(a: Size, b: Size) -> Size:
    if a == b:
        return 1
    return _make("LessEqual", a, b, int(upper(a) <= lower(b)), int(lower(a) <= upper(b)))


def ceil_div(a: Size, b: Size) -> Size:
    quotient = exact_quotient(a, b)
    return _divide(a + (maximum(b, 1) - 1), b) if quotient is None else quotient


def round_up(size: Size, multiple: int) -> Size:
    return ceil_div(size, multiple) * multiple


def product(sizes: Iterable[Size]) -> Size:
    return _from_factors([factor for size in sizes for factor in _factors(size)])


def describe(shape: Iterable[Size]) -> str:
    sizes = (str(size) if isinstance(size, int) else f"<={size.high}" for size in shape)
    return f"[{', '.join(sizes)}]"
