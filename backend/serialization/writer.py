"""Turns a built plan into its blob and named data."""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from executorch.exir.tensor import scalar_type_enum

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.reflection import Kernel, Slot
from vkq.backend.ir.builder import Argument, Choice, PlanBuilder, State, Step
from vkq.backend.ir.formats import integer_range, pack
from vkq.backend.ir.sizes import Size, upper
from vkq.backend.ir.values import Region, Storage, Value
from vkq.backend.serialization.container import encode
from vkq.backend.serialization.memory import plan_memory

Table: TypeAlias = dict[str, Any]

_CONVERSIONS = {torch.float64: "Float64", torch.int64: "Int64"}


@dataclass(frozen=True)
class CompiledPlan:
    document: Table  # the fields of plan.fbs
    named_data: dict[str, bytes]

    def blob(self) -> bytes:
        return encode(self.document)


def write_plan(plan: PlanBuilder) -> CompiledPlan:
    return _Writer(plan).write()


def _slice(region: Region) -> Storage:
    stored, data = region.storage.format, region.storage.data
    assert data is not None
    first, count = (upper(size) * 8 // stored.bits for size in (region.offset, region.size))
    return Storage(stored, count, data[first : first + count])


class _Writer:
    def __init__(self, plan: PlanBuilder) -> None:
        self._plan = plan
        self._memory = plan_memory(plan)
        self._named_data: dict[str, bytes] = {}
        self._expression_index: dict[Size, int] = {}
        self._expressions: list[Table] = []
        self._storage_index: dict[Storage, int] = {}
        self._key_index: dict[str, int] = {}
        self._constants: list[Table] = []
        self._contents: list[Table] = []
        self._kernel_index: dict[Kernel, int] = {}
        self._node = ""

    def write(self) -> CompiledPlan:
        plan = self._plan
        document: Table = {
            "inputs": [self._argument(argument) for argument in plan.inputs],
            "outputs": [self._argument(argument) for argument in plan.outputs],
            "checks": [
                {
                    "condition": self._expression(check.condition),
                    "message": check.message,
                    "values": self._each(check.values),
                }
                for check in {check.condition: check for check in plan.checks[::-1]}.values()
            ][::-1],
            "steps": [self._step(step) for step in plan.steps],
            "states": [self._state(state) for state in plan.states],
            "kernels": [self._kernel(kernel) for kernel in self._kernel_index],
            "constants": self._constants,
            "contents": self._contents,
            "expressions": self._expressions,
            "arenas": self._memory.arenas,
            "faults": plan.faults,
        }
        return CompiledPlan(document, self._named_data)

    def _expression(self, size: Size) -> int:
        if size not in self._expression_index:
            if isinstance(size, int):
                entry: Table = {"operation": "Constant", "a": size, "b": 0}
            elif size.operation.startswith("Input"):
                entry = {"operation": size.operation, "a": size.a, "b": size.b}
            else:
                a, b = self._each([size.a, size.b])
                entry = {"operation": size.operation, "a": a, "b": b}
            self._expression_index[size] = len(self._expressions)
            self._expressions.append(entry)
        return self._expression_index[size]

    def _each(self, sizes: Iterable[Size]) -> list[int]:
        return [self._expression(size) for size in sizes]

    def _blob(self, data: bytes) -> Table:
        key = "vkq/" + hashlib.sha256(data).hexdigest()[:32]
        self._named_data[key] = data
        return {"key": key, "size": len(data), "checksum": zlib.crc32(data)}

    def _argument(self, argument: Argument) -> Table:
        value = argument.value
        if not isinstance(value, Value):
            return {"name": argument.name, "integer": self._expression(value)}
        arena, offset = self._memory.places[value.storage]
        tensor = {
            "scalar_type": int(scalar_type_enum(value.dtype)),
            "element_size": value.dtype.itemsize,
            "conversion": _CONVERSIONS.get(value.dtype, "None"),
            "shape": self._each(value.shape),
            "dim_order": argument.dim_order,
            "arena": arena,
            "offset": offset,
        }
        return {"name": argument.name, "tensor": tensor}

    def _state(self, state: State) -> Table:
        storage = state.value.storage
        arena, offset = self._memory.places[storage]
        table = {"name": state.name, "arena": arena, "offset": offset, "size": storage.capacity}
        initial = self._bytes(replace(storage, data=state.initial.flatten()))
        return (
            table if initial.count(0) == len(initial) else table | {"initial": self._blob(initial)}
        )

    def _kernel(self, kernel: Kernel) -> Table:
        return {
            "name": kernel.name,
            "code": self._blob(kernel.code),
            "slots": [
                {
                    "kind": "UniformBuffer" if slot.uniform else "StorageBuffer",
                    "writes": slot.writes,
                }
                for slot in kernel.slots
            ],
            "push_words": kernel.push.words,
        }

    def _step(self, step: Step) -> Table:
        self._node = step.origin.name
        return {
            "node": step.origin.name,
            "debug_handles": step.origin.debug_handles,
            "operators": [operator for _, operator in step.origin.nodes],
            "choices": [self._choice(choice) for choice in step.choices],
        }

    def _choice(self, choice: Choice) -> Table:
        return {
            "device_class": choice.device_class,
            "features": choice.features,
            "vendor": choice.vendor,
            "condition": self._expression(choice.condition),
            "dispatches": [self._dispatch(dispatch) for dispatch in choice.dispatches],
        }

    def _dispatch(self, dispatch: Dispatch) -> Table:
        kernel = dispatch.kernel
        return {
            "kernel": self._kernel_index.setdefault(kernel, len(self._kernel_index)),
            "specialization": dispatch.specialization,
            "bindings": list(map(self._binding, kernel.slots, dispatch.regions)),
            "push": self._each(dispatch.push),
            "parameters": self._each(dispatch.parameters),
            "parameter_words": kernel.uniform.words,
            "groups": self._each(dispatch.groups),
            "cost": self._expression(dispatch.cost),
        }

    def _binding(self, slot: Slot, region: Region | None) -> Table:
        if region is None:
            memory, index, start = "Parameters" if slot.uniform else "Status", 0, 0
        elif region.storage.data is None:
            memory, (index, start) = "Arena", self._memory.places[region.storage]
        elif region.is_slice_of_constant:
            index = self._constant(_slice(region), slot)
            memory, start = "Constant", -upper(region.offset)
        else:
            memory, index, start = "Constant", self._constant(region.storage, slot), 0
        offset, size = self._each([start + region.offset, region.size] if region else [0, 0])
        return {"memory": memory, "index": index, "offset": offset, "size": size}

    def _bytes(self, storage: Storage) -> bytes:
        assert storage.data is not None
        if storage.data.dtype == torch.int64:
            for extreme in integer_range(storage.data):
                if not -(1 << 31) <= extreme < 1 << 31:
                    raise ValueError(
                        f"{self._node}: an int64 constant holds {extreme}, "
                        "which does not fit in the device's int32"
                    )
        return pack(storage.data, storage.format)[: storage.capacity].ljust(storage.capacity, b"\0")

    def _constant(self, storage: Storage, slot: Slot) -> int:
        if storage not in self._storage_index:
            blob = self._blob(self._bytes(storage))
            index = self._key_index.setdefault(blob["key"], len(self._constants))
            if index == len(self._constants):
                self._constants.append(blob)
                held, count = storage.packed or (storage.format.name, upper(storage.count))
                self._contents.append({"role": slot.name, "format": held, "elements": count})
            self._storage_index[storage] = index
        return self._storage_index[storage]
