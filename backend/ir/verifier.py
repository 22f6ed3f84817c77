"""Checks what every pass must preserve, so that a faulty pass is caught where it stands."""

from collections.abc import Iterator

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Task
from vkq.backend.ir.printer import Printer
from vkq.backend.ir.sizes import Shape, at_most, describe, equal, lower_bound
from vkq.backend.ir.terms import COORDINATES
from vkq.backend.ir.values import Storage, Value


class MalformedGraph(Exception):
    """A bug in a lowering or a pass."""


def verify(graph: Graph, stage: str) -> None:
    """`stage` names what has last changed the graph."""
    written = {port.value.storage for port in graph.inputs if isinstance(port.value, Value)}
    written |= {state.value.storage for state in graph.states}
    overwritten: set[Storage] = set()  # by a result that is an alias of them
    skippable: set[Storage] = set()  # written by a task that only some calls run
    for task in graph.tasks:
        for fault in _faults_of(task, written, overwritten, skippable):
            raise MalformedGraph(f"after {stage}, a task {fault}:\n{Printer(graph).task(task)}")
        for result in task.results:
            written.add(result.storage)
            if task.only_if != 1:
                skippable.add(result.storage)
            if result.storage in graph.aliases:
                overwritten.add(graph.aliases[result.storage][0])
    for value in graph.kept_values():
        if not _is_readable(value, written, overwritten):
            raise MalformedGraph(f"after {stage}, an output or a state's new value is missing")


def _faults_of(
    task: Task, written: set[Storage], overwritten: set[Storage], skippable: set[Storage]
) -> Iterator[str]:
    if not all(_is_readable(each, written, overwritten) for each in task.operation.operands):
        yield "reads a storage that is not yet written, or is overwritten"
    for result in task.results:
        is_alternative = result.storage in skippable
        if (result.storage in written and not is_alternative) or result.storage.data is not None:
            yield "writes a storage that has its content from elsewhere"
        if _ends_outside(result):
            yield "writes outside its storage"
    for one, other in task.operation.shapes_that_agree(*task.results):
        if not _may_agree(one, other):
            yield f"has the shapes {describe(one)} and {describe(other)}, which must agree"


def _is_readable(value: Value, written: set[Storage], overwritten: set[Storage]) -> bool:
    is_constant = value.storage.data is not None or value.storage is COORDINATES
    return is_constant or (value.storage in written and value.storage not in overwritten)


def _ends_outside(value: Value) -> bool:
    """At every size. Operands are exempt, since padding reads outside and discards that."""
    last = sum(((size - 1) * stride for size, stride in value.axes), start=value.offset)
    return lower_bound(value.count) > 0 and at_most(last + 1, value.storage.count) == 0


def _may_agree(one: Shape, other: Shape) -> bool:
    """Run-time sizes can be equal though their expressions differ."""
    return len(one) == len(other) and all(equal(a, b) != 0 for a, b in zip(one, other, strict=True))
