"""What lowerings produce and fusion rewrites: work that has not chosen its dispatches yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING

from vkq.backend.ir.sizes import Expression
from vkq.backend.ir.values import Value

if TYPE_CHECKING:
    from vkq.backend.ir.builder import PlanBuilder


@dataclass(frozen=True)
class Origin:
    """The graph nodes that some work comes from."""

    name: str = "a kernel"
    debug_handles: tuple[int, ...] = ()
    nodes: tuple[tuple[str, str], ...] = ()  # each one's name and operator

    def joined(self, other: Origin) -> Origin:
        handles = dict.fromkeys(other.debug_handles + self.debug_handles)
        return Origin(self.name, tuple(handles), tuple(dict.fromkeys(other.nodes + self.nodes)))


@dataclass(frozen=True)
class Operation:
    """A pure function of the values in its fields. Equal operations run once."""

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        raise NotImplementedError

    def operands(self) -> list[Value]:
        return list(_values_in(self, set()))


@dataclass(eq=False)
class Task:
    operation: Operation
    results: tuple[Value, ...]
    origin: Origin

    @property
    def result(self) -> Value:
        return self.results[0]


def _values_in(item: object, seen: set[int]) -> Iterator[Value]:
    if isinstance(item, Expression) or id(item) in seen:
        return
    seen.add(id(item))
    if isinstance(item, Value):
        yield item
    elif isinstance(item, tuple):
        for each in item:
            yield from _values_in(each, seen)
    elif is_dataclass(item):
        for field in fields(item):
            yield from _values_in(getattr(item, field.name), seen)
