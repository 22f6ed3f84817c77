"""Runs a delegate's plan, fused as in the .pte, and reads back every node that it stores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from vkq.backend.codegen.dispatch import launch
from vkq.backend.codegen.plan import Choice, Plan, Step
from vkq.backend.frontend.partition import Partition
from vkq.backend.ir.formats import Format, dtype_with_bits_of
from vkq.backend.ir.graph import Port, tensor_port
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.sizes import Expression, Size
from vkq.backend.ir.values import Storage, Value, empty
from vkq.backend.preprocess import compile_partition
from vkq.backend.standalone import LoadedPlan
from vkq.backend.target.limits import MAX_BINDING_BYTES
from vkq.backend.target.settings import Settings


@dataclass(frozen=True)
class Reading:
    tensor: torch.Tensor
    # The step that computed it, or None for a view of another node's result.
    step: Step | None


def read_device(
    partition: Partition, inputs: Sequence[Any], settings: Settings
) -> tuple[dict[Node, Reading], list[Any]]:
    """The nodes' results, and the delegate's outputs."""
    importer, plan = compile_partition(partition, settings)
    writers = _writers(plan)
    values = {
        node: value
        for node, value in importer.results.items()
        if isinstance(value, Value) and value.storage in writers and node.op == "call_function"
    }
    own_outputs = len(plan.outputs)
    storages = list(dict.fromkeys(value.storage for value in values.values()))
    sizes = {size for v in values.values() for size in (*v.shape, *v.strides, v.offset)}
    sizes |= {step.only_if for step in plan.steps}
    expressions = [size for size in sizes if isinstance(size, Expression)]
    steps = {storage: [plan.steps[i] for i in writers[storage]] for storage in storages}
    _copy_out(plan, {storage: writers[storage][-1] for storage in storages})
    for expression in expressions:
        plan.outputs.append(Port("a size", expression))

    results = LoadedPlan(plan)(*inputs)
    found: dict[Any, Any] = dict(zip([*storages, *expressions], results[own_outputs:], strict=True))
    # Some steps run only for one token, and others only for more.
    ran = {
        storage: step
        for storage in storages
        for step in steps[storage]
        if found.get(step.only_if, step.only_if)
    }
    unreported, readings = dict(ran), {}
    for node, value in values.items():
        shape, strides, (offset,) = (
            [found.get(size, size) for size in part]
            for part in (value.shape, value.strides, [value.offset])
        )
        tensor = _view(found[value.storage], value.format, shape, strides, offset)
        if tensor is not None and value.storage in ran:
            readings[node] = Reading(tensor, unreported.pop(value.storage, None))
    return readings, results[:own_outputs]


def _writers(plan: Plan) -> dict[Storage, list[int]]:
    """The steps that write each storage, in order."""
    writers = defaultdict(list)
    states = {state.value.storage for state in plan.states}  # written last, after all their readers
    for index, step in enumerate(plan.steps):
        for storage in step.results():
            if storage not in states and storage.capacity <= MAX_BINDING_BYTES:
                writers[storage].append(index)
    return dict(writers)


def _copy_out(plan: Plan, after: dict[Storage, int]) -> None:
    """With the plain copy kernel, so that no kernel under suspicion touches the evidence."""
    copies = defaultdict(list)
    for storage, index in after.items():
        quads: Size = storage.bytes_for(storage.count) // 16
        target = empty([4 * quads], torch.int32)
        source = Value(storage, torch.int32, (), ())
        arguments = {"source": source, "target": target, "quad_count": quads}
        copies[index].append(launch("copy", arguments, threads=quads, workgroup=64, cost=quads))
        plan.outputs.append(tensor_port("a probe", target))
    steps, plan.steps = plan.steps, []
    for index, step in enumerate(steps):
        plan.steps += [step, Step(Origin("a probe"), [Choice(copies[index])])]


def _view(
    words: torch.Tensor, stored: Format, shape: list[int], strides: list[int], offset: int
) -> torch.Tensor | None:
    """None for a view that only kernels can read, such as a flipped or a packed one."""
    dtype = dtype_with_bits_of(stored)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if dtype is None or min([offset, *strides]) < 0 or last >= words.nbytes // dtype.itemsize:
        return None
    return words.view(dtype).as_strided(shape, strides, offset)
