"""From a graph to a plan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vkq.backend.codegen.plan import Choice, Plan
from vkq.backend.emission.family import KernelFamily, candidates_for, preparation_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation, Origin, identity_of
from vkq.backend.ir.values import Value
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.target.tuning import DEFAULT_TUNING, OTHER_TUNINGS, Tuning


def emit_plan(graph: Graph) -> Plan:
    emitter = Emitter(Plan.around(graph))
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
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.origin = Origin()  # of the task that is being emitted
        self._computed: dict[object, Value] = {}

    def emit(self, operation: Operation, *results: Value) -> None:
        """Adds the steps that write the results."""
        families = candidates_for(operation)
        for problem in preparation_of(operation)(self, operation, *results):
            self.plan.add_step(self.origin, _choices_for_every_class(families, problem))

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


def _choices_for_every_class(
    families: Sequence[KernelFamily[Any, Any]], problem: object
) -> list[Choice]:
    """A class of device gets choices of its own only where they differ from the default's."""
    default = _choices(families, problem, DEFAULT_TUNING)
    special: list[Choice] = []
    for tuning in OTHER_TUNINGS:
        choices = _choices(families, problem, tuning)
        if choices != default:
            special += [replace(choice, device_class=tuning.device_class) for choice in choices]
    return special + default


def _choices(
    families: Sequence[KernelFamily[Any, Any]], problem: object, tuning: Tuning
) -> list[Choice]:
    choices: list[Choice] = []
    for family in families:
        for configuration in family.configurations(problem, tuning):
            guard = family.guard(problem, configuration)
            possible = guard.condition != 0 and guard.features in tuning.features
            shadowed = any(earlier.guard.covers(guard) for earlier in choices)
            if possible and not shadowed:
                dispatches = list(family.emit(problem, configuration))
                choices.append(Choice(dispatches, guard, family=type(family).__name__))
    return choices
