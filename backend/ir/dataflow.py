"""Who writes and who reads each storage of a graph. Passes search and rewrite through this."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation, Origin, Task
from vkq.backend.ir.sizes import Size, equal
from vkq.backend.ir.values import Storage, Value
from vkq.backend.ir.views import same_places

_Kind = TypeVar("_Kind", bound=Operation)


class Dataflow:
    """A pass never deletes: a task that nothing reads is dropped, at first and after each rewrite.

    So a pass that bypasses a task need not know who else reads it. That task simply stays.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._tasks = dict.fromkeys(graph.tasks)
        self._kept = {value.storage for value in graph.kept_values()}
        self._producers = {result.storage: task for task in graph.tasks for result in task.results}
        self._readers: dict[Storage, dict[Task, None]] = defaultdict(dict)
        for task in graph.tasks:
            self._connect(task)
        self._drop_unread(list(graph.tasks))

    def tasks(self) -> list[Task]:
        return list(self._tasks)

    def each(self, kind: type[_Kind]) -> Iterator[tuple[Task, _Kind]]:
        """The tasks with that kind of operation, in order. It is safe to rewrite meanwhile."""
        for task in self.tasks():
            if task in self._tasks and isinstance(task.operation, kind):
                yield task, task.operation

    def task_of(self, value: Value) -> Task | None:
        """None for an input, a state or a constant."""
        return self._producers.get(value.storage)

    def producer(self, value: Value, kind: type[_Kind]) -> tuple[Task, _Kind] | None:
        """What writes the value's storage. The value may be any view of it."""
        task = self.task_of(value)
        return (task, task.operation) if task and isinstance(task.operation, kind) else None

    def computed_by(self, value: object, kind: type[_Kind]) -> _Kind | None:
        """The operation whose result is exactly this view, element for element.

        Returns None if the result was rounded and then widened, which a fusion would skip.
        """
        if not isinstance(value, Value) or value.is_widened:
            return None
        found = self.producer(value, kind)
        return found[1] if found and same_places(found[0].result, value) else None

    def readers(self, value: Value) -> list[Task]:
        """Of any view of the value's storage."""
        return list(self._readers[value.storage])

    def is_kept(self, value: Value) -> bool:
        """Whether its storage holds an output or a state's new value."""
        return value.storage in self._kept

    def is_read(self, value: Value) -> bool:
        return self.is_kept(value) or bool(self._readers[value.storage])

    def only_reader(self, value: Value) -> Task | None:
        """This does not prove that the value is read once: the task may have several views of it.

        So it tells whether a fusion pays, and never whether it is right.
        """
        readers = self.readers(value)
        return readers[0] if len(readers) == 1 and not self.is_kept(value) else None

    def insert_before(
        self, task: Task, operation: Operation, result: Value, origin: Origin
    ) -> Value:
        """Adds a task with a new result, for `task` to read after its next `replace`."""
        added, tasks = Task(operation, (result,), origin), self.tasks()
        tasks.insert(tasks.index(task), added)
        self._tasks = dict.fromkeys(tasks)
        self._producers[result.storage] = added
        self._connect(added)
        return result

    def add_alternative(self, tasks: list[Task], operation: Operation, condition: Size) -> None:
        """Where the condition holds, one operation gives the last task's results, and none runs."""
        last = tasks[-1]
        origin = reduce(Origin.joined, (task.origin for task in reversed(tasks)))
        added, order = Task(operation, last.results, origin, condition), self.tasks()
        order.insert(order.index(last) + 1, added)
        self._tasks = dict.fromkeys(order)
        self._connect(added)
        for task in tasks:
            task.only_if = equal(condition, 0)

    def replace(
        self, task: Task, operation: Operation, *results: Value, heir: Task | None = None
    ) -> None:
        """Gives a task another operation, and other results if any are named.

        The task takes those results' storages over from their writers. The tasks that are dropped
        add their origins to `heir`, which by default is the task itself.
        """
        heir = heir or task
        maybe_unread = self._disconnect(task)
        maybe_unread += filter(None, map(self.task_of, results))
        changes_kind = type(operation) is not type(task.operation)
        task.operation, task.results = operation, results or task.results
        self._producers |= {result.storage: task for result in results}
        self._connect(task)
        for dropped in self._drop_unread([each for each in maybe_unread if each is not task]):
            heir.origin = heir.origin.joined(dropped.origin)
            # A product that takes over its activation's task is still known by its own name.
            if changes_kind and type(dropped.operation) is type(operation):
                task.origin = replace(task.origin, name=dropped.origin.name)
                changes_kind = False

    def _connect(self, task: Task) -> None:
        for operand in task.operation.operands:
            self._readers[operand.storage][task] = None

    def _disconnect(self, task: Task) -> list[Task]:
        """Returns the tasks that have lost a reader."""
        storages = dict.fromkeys(operand.storage for operand in task.operation.operands)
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
