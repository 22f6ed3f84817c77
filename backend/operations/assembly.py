"""Operations that read or write a tensor in parts: gather, scatter and concatenation."""

from dataclasses import dataclass

from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.terms import Term
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import narrow
from vkq.backend.operations.pointwise import Elementwise, Index, Pointwise, evaluate


@dataclass(frozen=True)
class Gather(Operation):
    source: Value  # with the result's shape, before the index moves it
    index: Index

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        evaluate(plan, self.source, results[0], self.index)


@dataclass(frozen=True)
class Scatter(Elementwise):
    """The base with the term written into part of it. Fusion makes this happen in place."""

    base: Value
    places: Value  # coordinates in the result's storage, with the term's shape
    index: Index | None = None

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        (result,) = results
        if result.storage not in plan.homes:
            evaluate(plan, self.base, result)
        target = result.view(self.places.shape, self.places.strides, self.places.offset)
        evaluate(plan, self.term, target, self.index, scatter=True)


@dataclass(frozen=True)
class Concatenate(Operation):
    parts: tuple[Term, ...]
    lengths: tuple[Size, ...]
    dimension: int

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        first: Size = 0
        for part, length in zip(self.parts, self.lengths, strict=True):
            evaluate(plan, part, narrow(results[0], self.dimension, first, length))
            first = first + length


@dataclass(frozen=True)
class Pad(Pointwise):
    """The term does the work. The other fields tell fusion what that work is."""

    amounts: tuple[tuple[Size, Size], ...]
    fill: float
    source: Value

    def with_term(self, term: Term) -> Pointwise:
        return Pointwise(term)
