"""Elementwise formulas over strided views. Copies and casts are the simplest of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vkq.backend.codegen.linker import MAX_LITERALS, MAX_OPERANDS
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.terms import Call, Literal, Term, loads, nodes
from vkq.backend.ir.values import Value

_MAX_CALLS = 64  # bounds the time that a driver takes to compile a formula


@dataclass(frozen=True)
class Elementwise(Operation):
    """Reads through a formula, into which fusion may move the formulas before it."""

    term: Term

    def accepts(self, term: Term) -> bool:
        return is_small_enough(term)

    def with_term(self, term: Term) -> "Elementwise":
        return replace(self, term=term)


@dataclass(frozen=True)
class Pointwise(Elementwise):
    """result[i] = term[i]"""

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        return ((load.shape, results[0].shape) for load in loads(self.term))


def is_small_enough(term: Term, operands: int = MAX_OPERANDS) -> bool:
    parts = nodes(term)
    limits = [(Value, operands), (Literal, MAX_LITERALS), (Call, _MAX_CALLS)]
    return all(sum(isinstance(part, kind) for part in parts) <= most for kind, most in limits)


def can_fault(term: Term) -> bool:
    """Whether it may fail the call, as an integer division by zero does."""
    names = (part.function for part in nodes(term) if isinstance(part, Call))
    return any(name in ("require", "check") or name.startswith("long_") for name in names)
