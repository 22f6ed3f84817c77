"""Turns a built plan into its blob and named data."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

import torch
from executorch.exir.tensor import scalar_type_enum

from vkq.backend.codegen.dead_code import live_code
from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Choice, Plan, Step
from vkq.backend.codegen.reflection import Kernel, Slot
from vkq.backend.ir.formats import integer_range, pack
from vkq.backend.ir.graph import Check, Port, State
from vkq.backend.ir.sizes import Size, upper_bound
from vkq.backend.ir.values import Region, Storage, Value
from vkq.backend.serialization.cache_rows import rows_of
from vkq.backend.serialization.container import encode
from vkq.backend.serialization.kernel_store import KernelStore
from vkq.backend.serialization.memory import plan_memory
from vkq.backend.serialization.tolerances import comparison_of
from vkq.backend.target.features import DeviceClass

Fields: TypeAlias = dict[str, Any]

_CONVERSIONS = {torch.float64: "Float64", torch.int64: "Int64"}
_KINDS_BY_TEXEL_WORDS = {0: "StorageBuffer", 1: "TexelWords", 2: "TexelPairs", 4: "TexelQuads"}


@dataclass(frozen=True)
class CompiledPlan:
    document: Fields  # the fields of plan.fbs
    named_data: dict[str, bytes]

    def blob(self) -> bytes:
        return encode(self.document)


def write_plan(plan: Plan) -> CompiledPlan:
    return _Writer(plan).write()


def _distinct(checks: Iterable[Check]) -> list[Check]:
    """The first check of each condition."""
    by_condition: dict[Size, Check] = {}
    for check in checks:
        by_condition.setdefault(check.condition, check)
    return list(by_condition.values())


def _kind_of(slot: Slot) -> str:
    return "UniformBuffer" if slot.uniform else _KINDS_BY_TEXEL_WORDS[slot.texel_words]


def _slice(region: Region) -> Storage:
    stored, data = region.storage.format, region.storage.data
    assert data is not None
    first, count = (upper_bound(size) * 8 // stored.bits for size in (region.offset, region.size))
    return Storage(stored, count, data[first : first + count])


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._memory = plan_memory(plan)
        self._named_data: dict[str, bytes] = {}
        self._expression_index: dict[Size, int] = {}
        self._expressions: list[Fields] = []
        self._storage_index: dict[Storage, int] = {}
        self._key_index: dict[str, int] = {}
        self._constants: list[Fields] = []
        self._contents: list[Fields] = []
        self._kernel_index: dict[Kernel, int] = {}
        # By code, so that a kernel and its twin that reads texels go on sharing theirs.
        self._specializations: dict[bytes, set[tuple[int, ...]]] = defaultdict(set)
        self._kernel_store = KernelStore()
        self._node = ""
        self._guards_states = bool(plan.states) and any(step.can_fail for step in plan.steps)
        # The memory that holds data when the next step starts.
        given = [*(port.value for port in plan.inputs), *(state.value for state in plan.states)]
        self._touched = {plan.aliases.owner(v.storage)[0] for v in given if isinstance(v, Value)}

    def write(self) -> CompiledPlan:
        plan = self._plan
        document: Fields = {
            "inputs": [self._port(port) for port in plan.inputs],
            "outputs": [self._port(port) for port in plan.outputs],
            "checks": [
                {
                    "condition": self._expression(check.condition),
                    "message": check.message,
                    "values": self._each(check.values),
                }
                for check in _distinct(plan.checks)
            ],
            "steps": [self._step(step) for step in plan.steps],
            "states": [self._state(state) | rows_of(state, plan.states) for state in plan.states],
            "kernels": [self._kernel(kernel) for kernel in self._kernel_index],
            "constants": self._constants,
            "contents": self._contents,
            "expressions": self._expressions,
            "arenas": self._memory.arenas,
            "faults": plan.faults,
            "fatal_faults": plan.fatal_faults,
        }
        return CompiledPlan(document, self._named_data)

    def _expression(self, size: Size) -> int:
        if size not in self._expression_index:
            if isinstance(size, int):
                entry: Fields = {"opcode": "Constant", "a": size, "b": 0}
            elif size.opcode.startswith("Input"):
                entry = {"opcode": size.opcode, "a": size.a, "b": size.b}
            else:
                a, b = self._each([size.a, size.b])
                entry = {"opcode": size.opcode, "a": a, "b": b}
            self._expression_index[size] = len(self._expressions)
            self._expressions.append(entry)
        return self._expression_index[size]

    def _each(self, sizes: Iterable[Size]) -> list[int]:
        return [self._expression(size) for size in sizes]

    def _blob(self, data: bytes, also_keyed_by: bytes = b"") -> Fields:
        digest = hashlib.sha256(data)
        digest.update(also_keyed_by)
        key = "vkq/" + digest.hexdigest()[:32]
        self._named_data[key] = data
        return {"key": key, "size": len(data), "checksum": zlib.crc32(data)}

    def _port(self, port: Port) -> Fields:
        value = port.value
        if not isinstance(value, Value):
            return {"name": port.name, "integer": self._expression(value)}
        arena, offset = self._memory.places[value.storage]
        dtype, shape, dim_order = port.as_called()
        tensor = {
            "scalar_type": int(scalar_type_enum(dtype)),
            "element_size": dtype.itemsize,
            "conversion": _CONVERSIONS.get(dtype, "None"),
            "shape": self._each(shape),
            "dim_order": dim_order,
            "arena": arena,
            "offset": offset,
        }
        return {"name": port.name, "tensor": tensor}

    def _state(self, state: State) -> Fields:
        storage = state.value.storage
        arena, offset = self._memory.places[storage]
        name = state.shared_name or state.name
        table = {"name": name, "arena": arena, "offset": offset, "size": storage.capacity}
        table |= {"shared": state.is_shared, "starts_cleared": state.starts_cleared}
        initial = self._bytes(replace(storage, data=state.initial.flatten()))
        return (
            table if initial.count(0) == len(initial) else table | {"initial": self._blob(initial)}
        )

    def _kernel(self, kernel: Kernel) -> Fields:
        code = live_code(kernel.code, frozenset(self._specializations[kernel.code]))
        stored = self._kernel_store.add(kernel.name, code)
        return {
            "name": kernel.name,
            # The runtime knows a pipeline by this key, and equal edits may have other bases.
            "code": self._blob(stored.data, also_keyed_by=code),
            "base": stored.base,
            "in_varints": True,
            "slots": [{"kind": _kind_of(slot), "writes": slot.writes} for slot in kernel.slots],
            "push_words": kernel.push.words,
        }

    def _step(self, step: Step) -> Fields:
        self._node = step.origin.name
        fields = {
            "node": step.origin.name,
            "debug_handles": step.origin.debug_handles,
            "operators": [operator for _, operator in step.origin.nodes],
            "choices": [self._choice(choice) for choice in step.choices],
            "results": [self._result(step, storage) for storage in step.results()],
        }
        self._touched |= {self._plan.aliases.owner(each.storage)[0] for each in step.regions()}
        return fields if step.only_if == 1 else fields | {"only_if": self._expression(step.only_if)}

    def _result(self, step: Step, storage: Storage) -> Fields:
        arena, offset = self._memory.places[storage]
        return {
            "arena": arena,
            "offset": self._expression(offset),
            "size": self._expression(storage.bytes_for(storage.count)),
            "in_place": self._plan.aliases.owner(storage)[0] in self._touched,
            **comparison_of(step, storage.format),
        }

    def _choice(self, choice: Choice) -> Fields:
        numbers = (list(DeviceClass).index(each) for each in choice.device_classes)
        fields = {
            "device_classes": sum(1 << number for number in numbers),
            "shared_bytes": choice.shared_bytes,
            "texels": max((each.texels for each in choice.dispatches), default=0),
            "subgroup_size": choice.guard.subgroup_size,
            "features": int(choice.guard.features),
            "vendor": choice.guard.vendor,
            "condition": self._expression(choice.guard.condition),
            "dispatches": [self._dispatch(dispatch) for dispatch in choice.dispatches],
        }
        if matrix := choice.guard.matrix:
            fields["matrix"] = asdict(matrix) | {"operands": matrix.operands.value}
        return fields

    def _dispatch(self, dispatch: Dispatch) -> Fields:
        kernel = dispatch.kernel
        self._specializations[kernel.code].add(dispatch.specialization)
        shares_status = self._guards_states and (dispatch.can_fail or dispatch.heeds_faults)
        return {
            "kernel": self._kernel_index.setdefault(kernel, len(self._kernel_index)),
            "specialization": dispatch.specialization,
            "bindings": [
                self._binding(slot, region, shares_status)
                for slot, region in zip(kernel.slots, dispatch.regions, strict=True)
            ],
            "push": self._each(dispatch.push),
            "parameters": self._each(dispatch.parameters),
            "parameter_words": kernel.uniform.words,
            "groups": self._each(dispatch.groups),
            "cost": self._expression(dispatch.cost),
        }

    def _binding(self, slot: Slot, region: Region | None, shares_status: bool) -> Fields:
        if region is None:
            status = "SharedStatus" if shares_status else "Status"
            memory, index, start = "Parameters" if slot.uniform else status, 0, 0
        elif region.storage.data is None:
            memory, (index, start) = "Arena", self._memory.places[region.storage]
        elif region.is_slice_of_constant:
            index = self._constant(_slice(region), slot)
            memory, start = "Constant", -upper_bound(region.offset)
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
                held, count = storage.packed or (storage.format.name, upper_bound(storage.count))
                self._contents.append({"role": slot.name, "format": held, "elements": count})
            self._storage_index[storage] = index
        return self._storage_index[storage]
