"""From a graph to a plan."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from vkq.backend.codegen.plan import Plan
from vkq.backend.emission.choices import Choices
from vkq.backend.emission.family import candidates_for, preparation_of
from vkq.backend.emission.state_guard import check_before_writing_states
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation, Origin, identity_of
from vkq.backend.ir.sizes import Size, round_up, upper_bound
from vkq.backend.ir.values import Storage, Value
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.target.limits import ALIGNMENT
from vkq.backend.target.tuning import TUNINGS, Tuning


def emit_plan(graph: Graph, tunings: Sequence[Tuning] = TUNINGS) -> Plan:
    emitter = Emitter(Plan.around(graph), tunings)
    for task in graph.tasks:
        emitter.origin, emitter.only_if = task.origin, task.only_if
        if task.only_if != 0:
            emitter.emit(task.operation, *task.results)
    emitter.only_if = 1
    for state in graph.states:
        assert state.updated is not None
        updated_in_place = graph.aliases.owner(state.updated.storage)[0] is state.value.storage
        if not updated_in_place:
            emitter.origin = Origin(state.name)
            emitter.emit(Pointwise(state.updated), state.value)
    check_before_writing_states(emitter.plan)
    return emitter.plan


class Emitter:
    def __init__(self, plan: Plan, tunings: Sequence[Tuning]) -> None:
        self.plan = plan
        self._tunings = tunings
        self.origin = Origin()  # of the task that is being emitted
        self.only_if: Size = 1
        self._computed: dict[object, Value] = {}

    def emit(self, operation: Operation, *results: Value) -> None:
        """Adds the steps that write the results."""
        families = candidates_for(operation)
        for problem in preparation_of(operation)(self, operation, *results):
            choices = Choices(families, problem).for_tunings(self._tunings)
            self.plan.add_step(self.origin, choices, self.only_if)

    def compute(self, operation: Operation, result: Value) -> Value:
        """For what a preparation needs first, such as a copy. An equal one is not run again."""
        identity = identity_of(operation, result)
        for condition in (1, self.only_if):
            if (identity, condition) in self._computed:
                return self._computed[identity, condition]
        self._computed[identity, self.only_if] = result
        self.emit(operation, result)
        return result

    def in_one_storage(self, values: Sequence[Value]) -> list[Value]:
        """The same temporaries, as views of a storage that holds them all and takes one binding.

        Their elements must have one size.
        """
        aliases = self.plan.aliases
        owners = list(dict.fromkeys(aliases.owner(each.storage)[0] for each in values))
        whole, stored = owners[0], values[0].format
        if len(owners) > 1:
            sizes = [upper_bound(round_up(owner.capacity, ALIGNMENT)) for owner in owners]
            *offsets, total_bytes = accumulate(sizes, initial=0)
            whole = Storage(stored, total_bytes * 8 // stored.bits)
            aliases.update({owner: (whole, at) for owner, at in zip(owners, offsets, strict=True)})

        def within_whole(value: Value) -> Value:
            skipped = aliases.owner(value.storage)[1] * 8 // stored.bits
            return replace(value, storage=whole, offset=value.offset + skipped)

        return [within_whole(each) for each in values]

    def fault(self, message: str, node: str | None = None) -> int:
        """The number with which a kernel reports this error."""
        return self.plan.add_fault(f"{node or self.origin.name}: {message}")
