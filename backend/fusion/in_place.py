"""Lets a scatter overwrite a base that nothing reads afterwards, such as a KV cache."""

from collections.abc import Mapping

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import loads
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import same_layout
from vkq.backend.operations.assembly import Scatter


def scatter_in_place(flow: Dataflow) -> None:
    """Spares the copy of the base.

        new = copy(cache)
        new[i] = x              ->      cache[i] = x, and `new` is an alias of `cache`

    Runs late: it relies on the final order of the tasks, and no earlier pass knows of aliases.
    """
    position = {task: i for i, task in enumerate(flow.tasks())}
    for task, scatter in flow.each(Scatter):
        base, result = scatter.base, task.result
        if (
            _can_hold(base, result)
            and _is_last_use_of_base(flow, task, scatter, position)
            and not _would_be_overwritten(flow, base, result)
        ):
            flow.graph.aliases[result.storage] = base.storage, 0


def _can_hold(base: Value, result: Value) -> bool:
    same_size = (base.format, base.storage.count) == (result.format, result.storage.count)
    return base.storage.data is None and same_size and same_layout(base, result)


def _is_last_use_of_base(
    flow: Dataflow, task: Task, scatter: Scatter, position: Mapping[Task, int]
) -> bool:
    base = scatter.base
    read_later = any(position[reader] > position[task] for reader in flow.readers(base))
    own_reads = loads(scatter.term) + ([scatter.index.positions] if scatter.index else [])
    read_meanwhile = any(value.storage is base.storage for value in own_reads)
    return not (flow.is_kept(base) or read_later or read_meanwhile)


def _would_be_overwritten(flow: Dataflow, base: Value, result: Value) -> bool:
    """A state's new value is copied over it at the end of a call, unless it lies there already."""
    memory, _ = flow.graph.aliases.owner(base.storage)
    state = next((each for each in flow.graph.states if each.value.storage is memory), None)
    if state is None or state.updated is None or not flow.is_kept(result):
        return False
    return not (state.updated.storage is result.storage and same_layout(state.updated, state.value))
