"""A delegate's computation, before any kernel is chosen: tasks over views of storages."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vkq.backend.ir.operation import Operation, Origin, Task, identity_of
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, Shape, Size, at_most, describe_size, equal
from vkq.backend.ir.values import Storage, Value, empty
from vkq.backend.target.limits import MAX_BUFFER_BYTES, MAX_RANK
from vkq.backend.target.settings import Precision


@dataclass(frozen=True)
class Port:
    """An input or an output: a dense tensor, or an integer."""

    name: str
    value: Value | Size
    dim_order: tuple[int, ...] = ()
    is_complex: bool = False  # then the value has a last dimension more, of a number's two parts

    def as_called(self) -> tuple[torch.dtype, Shape, tuple[int, ...]]:
        """A tensor's dtype, shape and dim order, as the caller sees them."""
        assert isinstance(self.value, Value)
        if self.is_complex:
            return torch.complex64, self.value.shape[:-1], self.dim_order[:-1]
        return self.value.dtype, self.value.shape, self.dim_order


@dataclass(frozen=True)
class Check:
    """A call fails unless the condition holds. Each {} of the message shows the next value."""

    condition: Size
    message: str
    values: tuple[Size, ...]


@dataclass
class State:
    """A buffer that stays on the device from call to call."""

    name: str
    value: Value
    initial: torch.Tensor
    updated: Value | None = None  # what it holds after the call
    # By which other methods find it. They see every write, and rely on its dtype's own format.
    shared_name: str | None = None
    starts_cleared: bool = False  # then a load gives it zeros, and only a reset gives it `initial`

    @property
    def is_shared(self) -> bool:
        return self.shared_name is not None


class Aliases(dict[Storage, tuple[Storage, int]]):
    """Storages that have no memory of their own. Each lies in another, at a byte offset."""

    def owner(self, storage: Storage) -> tuple[Storage, int]:
        """The storage that has this one's memory, and the byte offset in it."""
        offset = 0
        while storage in self:
            storage, inner = self[storage]
            offset += inner
        return storage, offset


class Graph:
    """Tasks are in an order in which they can run, and in a call each storage has one writer."""

    def __init__(self) -> None:
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.states: list[State] = []
        self.checks: list[Check] = []
        self.tasks: list[Task] = []
        self.aliases = Aliases()
        self.precision = Precision.FP32
        # The node that is being lowered, and its shape in PyTorch if sizes can express that.
        self.origin = Origin()
        self.traced_shape: Shape | None = None
        self._computed: dict[object, tuple[Value, ...]] = {}

    def compute_all(self, operation: Operation, *results: Value) -> tuple[Value, ...]:
        """Adds a task. Returns `results`, or those of an equal operation that came before."""
        identity = identity_of(operation, *results)
        if identity not in self._computed:
            self._computed[identity] = results
            self.tasks.append(Task(operation, results, self.origin))
        return self._computed[identity]

    def compute(self, operation: Operation, result: Value) -> Value:
        return self.compute_all(operation, result)[0]

    def require(self, condition: Size, message: str, *values: Size) -> None:
        """Refuses the node if the condition can never hold, or else checks it on each call."""
        if condition == 0:
            raise Unsupported(message.format(*map(describe_size, values)))
        if isinstance(condition, Expression):
            self.checks.append(Check(condition, f"{self.origin.name}: {message}", values))

    def settle(self, shape: Sequence[Size]) -> Shape:
        """A result's shape in PyTorch's terms, so that equal sizes compare equal at export."""
        if self.traced_shape is None or len(shape) != len(self.traced_shape):
            return tuple(shape)
        for own, traced in zip(shape, self.traced_shape, strict=True):
            message = "a size comes to {} for these inputs, where the exported program assumes {}"
            self.require(equal(own, traced), message, own, traced)
        return self.traced_shape

    def input(
        self,
        name: str,
        shape: Sequence[Size],
        dtype: torch.dtype,
        order: Sequence[int] | None = None,
    ) -> Value:
        value = empty(shape, dtype, order)
        self.inputs.append(tensor_port(name, value, order))
        return value

    def input_size(self, name: str, dimension: int, low: int, high: int) -> Expression:
        """A dimension of the input that is declared next."""
        subject = f"dimension {dimension} of input '{name}'"
        return self._bounded(subject, "InputSize", len(self.inputs), dimension, low, high)

    def input_integer(self, name: str, low: int, high: int) -> Expression:
        size = self._bounded(f"input '{name}'", "InputInteger", len(self.inputs), 0, low, high)
        self.inputs.append(Port(name, size))
        return size

    def input_element(self, index: int, element: int, low: int, high: int) -> Expression:
        subject = f"element {element} of input '{self.inputs[index].name}'"
        return self._bounded(subject, "InputElement", index, element, low, high)

    def _bounded(
        self, subject: str, opcode: str, a: int, b: int, low: int, high: int
    ) -> Expression:
        # With its bounds attached, the check would simplify to "true".
        unchecked = Expression(opcode, a, b, -(1 << 63), 1 << 63)
        inside = at_most(low, unchecked) * at_most(unchecked, high)
        message = f"{subject} is {{}}, outside its exported bounds of {low} to {high}"
        self.checks.append(Check(inside, message, (unchecked,)))
        return Expression(opcode, a, b, low, high)

    def output(self, name: str, value: Value | Size, order: Sequence[int] | None = None) -> None:
        """A tensor must be dense in `order`, in planned memory."""
        port = tensor_port(name, value, order) if isinstance(value, Value) else Port(name, value)
        self.outputs.append(port)

    def is_shared(self, value: Value) -> bool:
        """Whether it is a view of a state that other methods have too."""
        return any(each.is_shared and each.value.storage is value.storage for each in self.states)

    def kept_values(self) -> list[Value]:
        """Those that outlive the call."""
        outputs = [output.value for output in self.outputs if isinstance(output.value, Value)]
        return outputs + [state.updated for state in self.states if state.updated]


def check_capacity(storage: Storage) -> None:
    if storage.capacity > MAX_BUFFER_BYTES:
        raise Unsupported(
            f"a tensor may take {storage.capacity:,} bytes, and Vulkan promises 1 GiB per buffer"
        )


def tensor_port(name: str, value: Value, order: Sequence[int] | None = None) -> Port:
    if value.rank > MAX_RANK:
        raise Unsupported(f"'{name}' has rank {value.rank}, and ExecuTorch allows {MAX_RANK}")
    dim_order = tuple(range(value.rank) if order is None else order)
    assert value.has_order(dim_order)
    assert value.storage.data is None
    check_capacity(value.storage)
    return Port(name, value, dim_order)
