"""What the runtime executes: steps, each with its choices of dispatches. See docs/format.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.spirv import SHADER_CAPABILITY
from vkq.backend.ir.graph import Aliases, Check, Graph, Port, State, check_capacity
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Region
from vkq.backend.target.features import DeviceClass, Feature


@dataclass(frozen=True)
class Guard:
    """When a choice may run. The default is always."""

    condition: Size = 1  # on the call's sizes; 0 for never
    features: Feature = Feature.NONE
    vendor: int = 0  # a Vulkan vendor id, or 0 for any

    def covers(self, other: Guard) -> bool:
        """Whether this is known to hold wherever the other does."""
        return (
            self.condition in (1, other.condition)
            and self.features in other.features
            and self.vendor in (0, other.vendor)
        )


@dataclass(frozen=True)
class Choice:
    """One way to run a step."""

    dispatches: Sequence[Dispatch]
    guard: Guard = field(default_factory=Guard)
    device_class: DeviceClass = DeviceClass.ANY
    family: str = field(default="", compare=False)  # for the plan's text


@dataclass(frozen=True)
class Step:
    """The runtime runs the first choice that suits the device and the call."""

    origin: Origin
    choices: Sequence[Choice]

    def regions(self) -> Iterator[Region]:
        for choice in self.choices:
            for dispatch in choice.dispatches:
                yield from filter(None, dispatch.regions)


@dataclass
class Plan:
    inputs: list[Port]
    outputs: list[Port]
    states: list[State]
    checks: list[Check]
    aliases: Aliases
    steps: list[Step] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # the errors that kernels can report

    @staticmethod
    def around(graph: Graph) -> Plan:
        """With the graph's inputs, outputs and states, and no step yet."""
        ports = list(graph.inputs), list(graph.outputs)
        return Plan(*ports, list(graph.states), list(graph.checks), Aliases(graph.aliases))

    def add_step(self, origin: Origin, choices: Sequence[Choice]) -> None:
        last = choices[-1]
        assert last == Choice(last.dispatches), "the last choice must have no guard"
        assert all(d.kernel.capabilities == {SHADER_CAPABILITY} for d in last.dispatches)
        step = Step(origin, choices)
        for region in step.regions():
            if not region.is_slice_of_constant:
                check_capacity(region.storage)
        if any(choice.dispatches for choice in choices):
            self.steps.append(step)
