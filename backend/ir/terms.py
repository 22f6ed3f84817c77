"""Elementwise formulas. Each function is one of those in shaders/include/functions.glsl."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import torch

from vkq.backend.ir.formats import INT32, Format, Kind, float_bits
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Storage, Value
from vkq.backend.ir.views import unbroadcast


@dataclass(frozen=True)
class Literal:
    word: Size  # an integer, or a float's bits
    is_float: bool = field(default=False, compare=False)  # only for printing


@dataclass(frozen=True)
class FaultNumber(Literal):
    """Stands for the number that the plan will give this message."""

    message: str = ""
    is_fatal: bool = False  # whether it may leave a state half written


@dataclass(frozen=True)
class Computed:
    """In a kernel's epilogue, the value that the kernel has just computed."""


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Term, ...]

    @cached_property
    def _hash(self) -> int:
        return hash((self.function, self.arguments))

    def __hash__(self) -> int:
        return self._hash


# A value yields fp32 or int32, as its format has it.
Term: TypeAlias = Call | Literal | Computed | Value

# Element i of this storage is i, and it takes no memory.
COORDINATES = Storage(INT32, 0)

_IN_RANGE = {"to_code", "eq", "lt", "le", "int_eq", "int_lt", "int_le"}


def call(function: str, *arguments: Term | float) -> Term:
    """A Python float becomes an fp32 literal, and an int an int32 one."""
    return Call(function, tuple(literal(a) if isinstance(a, int | float) else a for a in arguments))


def literal(number: float) -> Literal:
    if isinstance(number, float):
        return Literal(float_bits(number), is_float=True)
    return Literal(int(number))


def checked(result: Term, holds: Term, message: str, *values: Term, is_fatal: bool = False) -> Term:
    """Returns `result`, and fails the call where `holds` is 0. Two values at most fill the "{}"."""
    first, second = [*values, Literal(0), Literal(0)][:2]
    fault = FaultNumber(0, message=message, is_fatal=is_fatal)
    return call("check", result, holds, fault, first, second)


def coordinate(shape: Sequence[Size], dimension: int, first: Size = 0, step: Size = 1) -> Value:
    """Each element is `first + step * i`, where i is its index along the dimension."""
    strides = tuple(step if d == dimension else 0 for d in range(len(shape)))
    return Value(COORDINATES, torch.int64, tuple(shape), strides, first)


def arguments_of(term: Term, function: str) -> tuple[Term, ...] | None:
    """If the term is a call of that function."""
    return term.arguments if isinstance(term, Call) and term.function == function else None


def nodes(term: Term) -> list[Term]:
    """Every distinct part, arguments before their calls."""
    found: dict[Term, None] = {}

    def visit(part: Term) -> None:
        if part not in found:
            for argument in part.arguments if isinstance(part, Call) else ():
                visit(argument)
            found[part] = None

    visit(term)
    return list(found)


def loads(term: Term) -> list[Value]:
    """The distinct views that the term reads."""
    return [part for part in nodes(term) if isinstance(part, Value)]


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    new: dict[Term, Term] = {}
    for part in nodes(term):
        if part in replacements:
            new[part] = replacements[part]
        elif isinstance(part, Call):
            new[part] = Call(part.function, tuple(new[argument] for argument in part.arguments))
        else:
            new[part] = part
    return new[term]


def map_loads(term: Term, change: Callable[[Value], Term]) -> Term:
    return substitute(term, {value: change(value) for value in loads(term)})


def as_stored(term: Term, stored: Format) -> Term:
    """What would be read back after the term was written in this format."""
    if stored.bits == 32 or (isinstance(term, Call) and term.function in _IN_RANGE):
        return term
    if stored.is_integer:
        name = "wrap_signed" if stored.kind == Kind.SIGNED else "wrap_unsigned"
        return call(name, term, 32 - stored.bits)
    return call(f"round_to_{stored.kind.name.lower()}", term)


def constant_of(term: Term, rank: int) -> torch.Tensor | None:
    """A float term that export knows, with 1 for the sizes along which it does not change."""
    if isinstance(term, Literal) and isinstance(term.word, int):
        return (
            torch.tensor(term.word & 0xFFFF_FFFF, dtype=torch.uint32)
            .view(torch.float32)
            .view([1] * rank)
        )
    if (
        isinstance(term, Call)
        and term.function == "to_float"
        and isinstance(term.arguments[0], Value)
    ):
        term = term.arguments[0]
    return unbroadcast(term).as_tensor() if isinstance(term, Value) else None
