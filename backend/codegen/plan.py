"""What the runtime executes: steps and their choices. See docs/internals/format.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.spirv_numbers import Capability
from vkq.backend.ir.graph import Aliases, Check, Graph, Port, State, check_capacity
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Region, Storage, Value
from vkq.backend.target.features import DeviceClass, Feature, MatrixShape
from vkq.backend.target.limits import MAX_SHARED_BYTES, MAX_WORKGROUP


@dataclass(frozen=True)
class Guard:
    """When a choice may run. The default is always.

    The runtime also holds the choice's workgroups and shared memory against the device's limits.
    """

    condition: Size = 1  # on the call's sizes; 0 for never
    features: Feature = Feature.NONE
    vendor: int = 0  # a Vulkan vendor id, or 0 for any
    subgroup_size: int = 0  # with Feature.SUBGROUPS; 0 for any
    matrix: MatrixShape | None = None

    def covers(self, other: Guard) -> bool:
        """Whether this is known to hold wherever the other does."""
        return (
            self.condition in (1, other.condition)
            and self.features in other.features
            and self.vendor in (0, other.vendor)
            and self.subgroup_size in (0, other.subgroup_size)
            and self.matrix in (None, other.matrix)
        )


@dataclass(frozen=True)
class Choice:
    """One way to run a step."""

    dispatches: Sequence[Dispatch]
    guard: Guard = field(default_factory=Guard)
    device_classes: frozenset[DeviceClass] = frozenset()  # whose tunings have it; none for all
    family: str = field(default="", compare=False)  # for the plan's text

    @property
    def shared_bytes(self) -> int:
        return max((each.shared_bytes for each in self.dispatches), default=0)

    @property
    def runs_anywhere(self) -> bool:
        return (
            self == Choice(self.dispatches)
            and self.shared_bytes <= MAX_SHARED_BYTES
            and all(each.workgroup <= MAX_WORKGROUP for each in self.dispatches)
            and all(each.kernel.capabilities == {Capability.SHADER} for each in self.dispatches)
        )

    def written(self) -> Iterator[Storage]:
        for dispatch in self.dispatches:
            for slot, region in zip(dispatch.kernel.slots, dispatch.regions, strict=True):
                if slot.writes and region:
                    yield region.storage


@dataclass(frozen=True)
class Step:
    """The runtime runs the first choice that suits the device and the call."""

    origin: Origin
    choices: Sequence[Choice]
    only_if: Size = 1  # on the call's sizes

    def results(self) -> list[Storage]:
        """What every choice writes. Anything else is one choice's own scratch memory."""
        written = [list(choice.written()) for choice in self.choices]
        return [each for each in dict.fromkeys(written[-1]) if all(each in w for w in written)]

    def dispatches(self) -> Iterator[Dispatch]:
        """Yields those of every choice."""
        for choice in self.choices:
            yield from choice.dispatches

    def regions(self) -> Iterator[Region]:
        for dispatch in self.dispatches():
            yield from filter(None, dispatch.regions)

    @property
    def can_fail(self) -> bool:
        return any(each.can_fail for each in self.dispatches())

    @property
    def heeds_faults(self) -> bool:
        return any(each.heeds_faults for each in self.dispatches())


@dataclass
class Plan:
    inputs: list[Port]
    outputs: list[Port]
    states: list[State]
    checks: list[Check]
    aliases: Aliases
    steps: list[Step] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # the errors that kernels can report
    fatal_faults: list[int] = field(default_factory=list)  # after which no state can be trusted

    @staticmethod
    def around(graph: Graph) -> Plan:
        """With the graph's inputs, outputs and states, and no step yet."""
        ports = list(graph.inputs), list(graph.outputs)
        return Plan(*ports, list(graph.states), list(graph.checks), Aliases(graph.aliases))

    def is_state(self, value: Value) -> bool:
        """Whether the value lies in a state's memory."""
        memory, _ = self.aliases.owner(value.storage)
        return any(state.value.storage is memory for state in self.states)

    def add_fault(self, message: str, is_fatal: bool = False) -> int:
        """Returns the number with which a kernel reports this error."""
        self.faults.append(message)
        if is_fatal:
            self.fatal_faults.append(len(self.faults))
        return len(self.faults)

    def add_step(self, origin: Origin, choices: Sequence[Choice], only_if: Size = 1) -> None:
        assert choices[-1].runs_anywhere, "the last choice must ask nothing of the device"
        step = Step(origin, choices, only_if)
        for region in step.regions():
            if not region.is_slice_of_constant:
                check_capacity(region.storage)
        if any(choice.dispatches for choice in choices):
            self.steps.append(step)
