"""Lets a scatter overwrite a base that nothing reads afterwards, such as a KV cache."""

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.terms import loads
from vkq.backend.ir.views import same_layout
from vkq.backend.operations.assembly import Scatter


def scatter_in_place(plan: PlanBuilder, flow: Dataflow) -> None:
    position = {task: i for i, task in enumerate(flow.tasks())}
    updates = {state.value.storage: state.updated for state in plan.states}
    for task, scatter in flow.each(Scatter):
        base, result = scatter.base, task.result
        reads = [*loads(scatter.term), *([scatter.index.positions] if scatter.index else [])]
        dead = (
            not flow.is_kept(base)
            and all(position[reader] <= position[task] for reader in flow.readers(base))
            and all(value.storage is not base.storage for value in reads)
        )
        fits = (
            base.storage.data is None
            and (base.format, base.storage.count) == (result.format, result.storage.count)
            and same_layout(base, result)
        )
        # A state's memory is overwritten at the end, so only its own update may stay there.
        update = updates.get(plan.home(base.storage)[0])
        stays = update is None or update.storage is result.storage or not flow.is_kept(result)
        if dead and fits and stays:
            plan.homes[result.storage] = base.storage, 0
