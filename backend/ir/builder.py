"""Collects a plan's arguments, checks, tasks and steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.reflection import SHADER_CAPABILITY
from vkq.backend.ir.operation import Operation, Origin, Task
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, Shape, Size, at_most, describe, equal
from vkq.backend.ir.values import Region, Storage, Value, empty
from vkq.backend.target.limits import MAX_BUFFER_BYTES, MAX_RANK
from vkq.backend.target.tuning import TUNINGS, Tuning

INTEGER_DOT = 1  # from Feature in plan.fbs


@dataclass(frozen=True)
class Choice:
    """One way to run a step, for the devices and sizes that pass its guards."""

    dispatches: Sequence[Dispatch]
    condition: Size = 1
    device_class: str = "Any"
    features: int = 0
    vendor: int = 0


@dataclass(frozen=True)
class Step:
    origin: Origin
    choices: Sequence[Choice]

    def regions(self) -> Iterator[Region]:
        for choice in self.choices:
            for dispatch in choice.dispatches:
                yield from filter(None, dispatch.regions)


@dataclass(frozen=True)
class Check:
    condition: Size
    message: str
    values: tuple[Size, ...]


@dataclass(frozen=True)
class Argument:
    name: str
    value: Value | Size
    dim_order: tuple[int, ...] = ()


@dataclass
class State:
    """A buffer that stays on the device from call to call. Each loaded method has its own."""

    name: str
    value: Value
    initial: torch.Tensor
    updated: Value | None = None


class PlanBuilder:
    def __init__(self) -> None:
        self.origin = Origin()
        self.inputs: list[Argument] = []
        self.outputs: list[Argument] = []
        self.checks: list[Check] = []
        self.steps: list[Step] = []
        self.faults: list[str] = []
        self.tasks: list[Task] = []
        self.states: list[State] = []
        # Storages that lie inside others, at these byte offsets.
        self.homes: dict[Storage, tuple[Storage, int]] = {}
        # The shape that PyTorch gives the node being lowered, if the plan can express it.
        self.traced_shape: Shape | None = None
        self._emitting = False
        self._computed: dict[object, tuple[Value, ...]] = {}

    def compute_all(self, operation: Operation, *results: Value) -> tuple[Value, ...]:
        """Returns `results`, or those of an equal operation that came before."""
        key = operation, tuple((r.dtype, r.format, r.shape, r.strides) for r in results)
        if key not in self._computed:
            self._computed[key] = results
            if self._emitting:
                operation.emit(self, *results)
            else:
                self.tasks.append(Task(operation, results, self.origin))
        return self._computed[key]

    def compute(self, operation: Operation, result: Value) -> Value:
        return self.compute_all(operation, result)[0]

    def kept_values(self) -> list[Value]:
        """Those that outlive the call."""
        outputs = [output.value for output in self.outputs if isinstance(output.value, Value)]
        return outputs + [state.updated for state in self.states if state.updated]

    def home(self, storage: Storage) -> tuple[Storage, int]:
        """The storage that owns this one's memory, and the byte offset in it."""
        offset = 0
        while storage in self.homes:
            storage, inner = self.homes[storage]
            offset += inner
        return storage, offset

    def settle(self, shape: Sequence[Size]) -> Shape:
        """A result's shape in PyTorch's terms, so that equal sizes compare equal at export."""
        if self.traced_shape is None or len(shape) != len(self.traced_shape):
            return tuple(shape)
        for own, traced in zip(shape, self.traced_shape, strict=True):
            message = "a size comes to {} for these inputs, where the exported program assumes {}"
            self.require(equal(own, traced), message, own, traced)
        return self.traced_shape

    def emit(self, tasks: Sequence[Task]) -> None:
        """Turns the tasks that fusion has left into steps."""
        self._emitting, self._computed, self.tasks = True, {}, []
        for task in tasks:
            self.origin = task.origin
            task.operation.emit(self, *task.results)

    def input_size(self, name: str, dimension: int, low: int, high: int) -> Expression:
        """A dimension of the input that is declared next."""
        subject = f"dimension {dimension} of input '{name}'"
        return self._bounded(subject, "InputSize", len(self.inputs), dimension, low, high)

    def input_integer(self, name: str, low: int, high: int) -> Expression:
        size = self._bounded(f"input '{name}'", "InputInteger", len(self.inputs), 0, low, high)
        self.inputs.append(Argument(name, size))
        return size

    def input_element(self, index: int, element: int, low: int, high: int) -> Expression:
        subject = f"element {element} of input '{self.inputs[index].name}'"
        return self._bounded(subject, "InputElement", index, element, low, high)

    def _bounded(
        self, subject: str, operation: str, a: int, b: int, low: int, high: int
    ) -> Expression:
        unchecked = Expression(operation, a, b, -(1 << 63), 1 << 63)
        inside = at_most(low, unchecked) * at_most(unchecked, high)
        message = f"{subject} is {{}}, outside its exported bounds of {low} to {high}"
        self.checks.append(Check(inside, message, (unchecked,)))
        return Expression(operation, a, b, low, high)

    def input(
        self,
        name: str,
        shape: Sequence[Size],
        dtype: torch.dtype,
        order: Sequence[int] | None = None,
    ) -> Value:
        value = empty(shape, dtype, order)
        self.inputs.append(_tensor_argument(name, value, order))
        return value

    def output(self, name: str, value: Value | Size, order: Sequence[int] | None = None) -> None:
        """A tensor must be dense in `order`, in planned memory."""
        if isinstance(value, Value):
            self.outputs.append(_tensor_argument(name, value, order))
        else:
            self.outputs.append(Argument(name, value))

    def require(self, condition: Size, message: str, *values: Size) -> None:
        """Refuses the node if the condition can never hold, or else checks it on each call."""
        if condition == 0:
            raise Unsupported(message.format(*(describe([value])[1:-1] for value in values)))
        if isinstance(condition, Expression):
            self.checks.append(Check(condition, f"{self.origin.name}: {message}", values))

    def fault(self, message: str, node: str | None = None) -> int:
        """The number with which a kernel reports this error."""
        self.faults.append(f"{node or self.origin.name}: {message}")
        return len(self.faults)

    def choose(self, choices: Sequence[Choice]) -> None:
        """Adds a step that runs the first choice whose guards hold."""
        step = Step(self.origin, [choice for choice in choices if choice.condition != 0])
        last = step.choices[-1]
        assert last == Choice(last.dispatches), "the last choice must have no guard"
        assert all(d.kernel.capabilities == {SHADER_CAPABILITY} for d in last.dispatches)
        for region in step.regions():
            if not region.is_slice_of_constant:
                _check_capacity(region.storage)
        if any(choice.dispatches for choice in step.choices):
            self.steps.append(step)

    def tuned_choices(self, choices_for: Callable[[Tuning], Iterable[Choice]]) -> None:
        """Adds a step with choices for each class of device."""
        general = list(choices_for(TUNINGS[-1]))
        special = [
            replace(choice, device_class=tuning.device_class)
            for tuning in TUNINGS[:-1]
            if (choices := list(choices_for(tuning))) != general
            for choice in choices
        ]
        self.choose(special + general)

    def tuned(self, dispatches_for: Callable[[Tuning], Iterable[Dispatch]]) -> None:
        self.tuned_choices(lambda tuning: [Choice(list(dispatches_for(tuning)))])


def _check_capacity(storage: Storage) -> None:
    if storage.capacity > MAX_BUFFER_BYTES:
        raise Unsupported(
            f"a tensor may take {storage.capacity:,} bytes, and Vulkan promises 1 GiB per buffer"
        )


def _tensor_argument(name: str, value: Value, order: Sequence[int] | None) -> Argument:
    if value.rank > MAX_RANK:
        raise Unsupported(f"'{name}' has rank {value.rank}, and ExecuTorch allows {MAX_RANK}")
    dim_order = tuple(range(value.rank) if order is None else order)
    assert value.has_order(dim_order)
    assert value.storage.data is None
    _check_capacity(value.storage)
    return Argument(name, value, dim_order)
