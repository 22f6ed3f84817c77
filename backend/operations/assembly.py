"""Operations that read or write a tensor in parts: gather, scatter, concatenation and padding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from vkq.backend.ir.operation import Operation, Origin
from vkq.backend.ir.sizes import Shape, Size
from vkq.backend.ir.terms import Literal, Term, call, checked, loads
from vkq.backend.ir.values import Value
from vkq.backend.operations.pointwise import Elementwise, Pointwise

BAD_POSITION = "index {} is out of range for a size of {}"


@dataclass(frozen=True)
class Index:
    """Moves each access by `positions * stride`. A position must lie below `limit`."""

    positions: Value
    limit: Size
    stride: Size
    wraps: bool  # whether negative positions count from the end
    node: str  # to name in an error


def checked_index(position: Term, limit: Size, wraps: bool, node: str) -> Term:
    """Returns the position counted from the start. One that is out of range fails the call."""
    from_the_end = call("int_mul", call("int_lt", position, 0), Literal(limit))
    own = call("int_add", position, from_the_end) if wraps else position
    is_inside = call("unsigned_lt", own, Literal(limit))
    return checked(own, is_inside, f"{node}: {BAD_POSITION}", position, Literal(limit))


@dataclass(frozen=True)
class Gather(Operation):
    source: Value  # with the result's shape, before the index moves it
    index: Index


@dataclass(frozen=True)
class Scatter(Elementwise):
    """The base with the term written into part of it. Fusion makes this happen in place."""

    base: Value
    places: Value  # coordinates in the result's storage, with the term's shape
    index: Index | None = None

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        yield self.base.shape, results[0].shape
        yield from ((load.shape, self.places.shape) for load in loads(self.term))


@dataclass(frozen=True)
class Concatenate(Operation):
    parts: tuple[Term, ...]
    lengths: tuple[Size, ...]
    dimension: int
    # By part: the nodes that were fused into it. Each part is a step, which lists only its own.
    fused: Mapping[int, Origin] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Pad(Pointwise):
    """The term does the work. The other fields tell fusion what that work is."""

    amounts: tuple[tuple[Size, Size], ...]
    fill: float
    source: Value

    def with_term(self, term: Term) -> Pointwise:
        return Pointwise(term)
