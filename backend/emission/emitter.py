"""From a graph to a plan."""

from collections.abc import Sequence

from vkq.backend.codegen.plan import Plan
from vkq.backend.emission.choices import Choices
from vkq.backend.emission.family import candidates_for, preparation_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation, Origin, identity_of
from vkq.backend.ir.values import Value
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.target.tuning import TUNINGS, Tuning


def emit_plan(graph: Graph, tunings: Sequence[Tuning] = TUNINGS) -> Plan:
    emitter = Emitter(Plan.around(graph), tunings)
    for task in graph.tasks:
        emitter.origin = task.origin
        emitter.emit(task.operation, *task.results)
    for state in graph.states:
        assert state.updated is not None
        updated_in_place = graph.aliases.owner(state.updated.storage)[0] is state.value.storage
        if not updated_in_place:
            emitter.origin = Origin(state.name)
            emitter.emit(Pointwise(state.updated), state.value)
    return emitter.plan


class Emitter:
    def __init__(self, plan: Plan, tunings: Sequence[Tuning]) -> None:
        self.plan = plan
        self._tunings = tunings
        self.origin = Origin()  # of the task that is being emitted
        self._computed: dict[object, Value] = {}

    def emit(self, operation: Operation, *results: Value) -> None:
        """Adds the steps that write the results."""
        families = candidates_for(operation)
        for problem in preparation_of(operation)(self, operation, *results):
            choices = Choices(families, problem).for_tunings(self._tunings)
            self.plan.add_step(self.origin, choices)

    def compute(self, operation: Operation, result: Value) -> Value:
        """For what a preparation needs first, such as a copy. An equal one is not run again."""
        identity = identity_of(operation, result)
        if identity not in self._computed:
            self._computed[identity] = result
            self.emit(operation, result)
        return self._computed[identity]

    def fault(self, message: str, node: str | None = None) -> int:
        """The number with which a kernel reports this error."""
        self.plan.faults.append(f"{node or self.origin.name}: {message}")
        return len(self.plan.faults)
