"""What a graph is made of: operations, and the tasks that apply them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Protocol

from vkq.backend.ir.sizes import Expression, Shape, Size
from vkq.backend.ir.values import Value


@dataclass(frozen=True)
class Origin:
    """The PyTorch nodes that some work comes from."""

    name: str = "a kernel"
    debug_handles: tuple[int, ...] = ()
    nodes: tuple[tuple[str, str], ...] = ()  # each one's name and operator

    def joined(self, other: Origin) -> Origin:
        handles = dict.fromkeys(other.debug_handles + self.debug_handles)
        return Origin(self.name, tuple(handles), tuple(dict.fromkeys(other.nodes + self.nodes)))

    def without(self, others: Collection[Origin]) -> Origin:
        their_handles = {handle for each in others for handle in each.debug_handles}
        their_nodes = {node for each in others for node in each.nodes}
        handles = tuple(each for each in self.debug_handles if each not in their_handles)
        return Origin(self.name, handles, tuple(n for n in self.nodes if n not in their_nodes))


@dataclass(frozen=True)
class Operation:
    """A pure function of the values in its fields. It says what is computed, and never how."""

    @cached_property
    def operands(self) -> tuple[Value, ...]:
        return tuple(_values_in(self, set()))

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        """For the verifier: pairs of shapes that are equal in a well-formed task."""
        return iter(())


@dataclass(eq=False)
class Task:
    """An operation, and the views that it writes."""

    operation: Operation
    results: tuple[Value, ...]
    origin: Origin
    only_if: Size = 1  # on the call's sizes

    @property
    def result(self) -> Value:
        return self.results[0]


class Builder(Protocol):
    """Whatever can have an operation computed: a graph adds a task, and an emitter a step."""

    def compute(self, operation: Operation, result: Value) -> Value:
        """Returns `result`, or that of an equal operation that came before."""


def identity_of(operation: Operation, *results: Value) -> object:
    """Equal for two computations of which one can stand for the other."""
    return operation, tuple((r.dtype, r.format, r.shape, r.strides) for r in results)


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
