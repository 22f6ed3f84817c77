"""Who writes and who reads each storage, kept up to date while passes rewrite tasks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation, Task
from vkq.backend.ir.values import Storage, Value

_Kind = TypeVar("_Kind", bound=Operation)


class Dataflow:
    """A task that nothing reads is dropped, at the start and after each rewrite."""

    def __init__(self, plan: PlanBuilder) -> None:
        self._tasks = dict.fromkeys(plan.tasks)
        self._kept = {value.storage for value in plan.kept_values()}
        self._producers = {result.storage: task for task in plan.tasks for result in task.results}
        self._readers: dict[Storage, dict[Task, None]] = defaultdict(dict)
        for task in plan.tasks:
            self._connect(task)
        self._drop_unread(list(plan.tasks))

    def tasks(self) -> list[Task]:
        return list(self._tasks)

    def each(self, kind: type[_Kind]) -> Iterator[tuple[Task, _Kind]]:
        for task in self.tasks():
            if task in self._tasks and isinstance(task.operation, kind):
                yield task, task.operation

    def task_of(self, value: Value) -> Task | None:
        return self._producers.get(value.storage)

    def producer(self, value: Value, kind: type[_Kind]) -> tuple[Task, _Kind] | None:
        task = self.task_of(value)
        return (task, task.operation) if task and isinstance(task.operation, kind) else None

    def readers(self, value: Value) -> list[Task]:
        return list(self._readers[value.storage])

    def is_kept(self, value: Value) -> bool:
        return value.storage in self._kept

    def is_read(self, value: Value) -> bool:
        return self.is_kept(value) or bool(self._readers[value.storage])

    def only_reader(self, value: Value) -> Task | None:
        readers = self.readers(value)
        return readers[0] if len(readers) == 1 and not self.is_kept(value) else None

    def replace(
        self, task: Task, operation: Operation, *results: Value, heir: Task | None = None
    ) -> None:
        """New results take over their storages. `heir` does the work of the tasks dropped."""
        heir = heir or task
        sources = self._disconnect(task)
        changes_kind = type(operation) is not type(task.operation)
        task.operation, task.results = operation, results or task.results
        sources += [self._producers[r.storage] for r in results if r.storage in self._producers]
        self._producers |= {result.storage: task for result in results}
        self._connect(task)
        for dropped in self._drop_unread([source for source in sources if source is not task]):
            heir.origin = heir.origin.joined(dropped.origin)
            # A product that takes over its activation's task is still known by its own name.
            if changes_kind and type(dropped.operation) is type(operation):
                task.origin = replace(task.origin, name=dropped.origin.name)
                changes_kind = False

    def _connect(self, task: Task) -> None:
        for operand in task.operation.operands():
            self._readers[operand.storage][task] = None

    def _disconnect(self, task: Task) -> list[Task]:
        storages = dict.fromkeys(operand.storage for operand in task.operation.operands())
        for storage in storages:
            del self._readers[storage][task]
        return [self._producers[storage] for storage in storages if storage in self._producers]

    def _drop_unread(self, candidates: list[Task]) -> list[Task]:
        dropped = []
        while candidates:
            task = candidates.pop()
            owned = (r for r in task.results if self._producers[r.storage] is task)
            if task in self._tasks and not any(map(self.is_read, owned)):
                del self._tasks[task]
                dropped.append(task)
                candidates += self._disconnect(task)
        return dropped
