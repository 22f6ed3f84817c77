"""Runs a plan with guard bytes around its tensors, inside the bindings that kernels get.

A kernel that writes outside a result spoils a guard. One that reads past an input or a constant
gets NaN in any float format, and -1 or the largest number in any integer format.
"""

from dataclasses import replace

import torch

from vkq.backend.codegen.binding import is_large
from vkq.backend.ir.formats import dtype_with_bits_of, pack
from vkq.backend.ir.graph import tensor_port
from vkq.backend.ir.sizes import round_up
from vkq.backend.ir.values import Region, Value, constant, empty
from vkq.backend.standalone import LoadedPlan

GUARD_BYTES = 1024
UNWRITTEN, NAN = 0xA5, 0xFF


def guarded_run(plan, inputs, results):
    """Each guarded storage moves into a block of bytes, which the host fills."""
    blocks, ports, arguments = {}, [], []

    def add_block(storage, content):
        block = empty(content.shape, torch.uint8)
        blocks[storage] = block
        ports.append(tensor_port("a block", block))
        arguments.append(content)

    for port, tensor in zip(plan.inputs, inputs, strict=True):
        if is_large(port.value):  # its bindings have no room for guards
            ports.append(port)
            arguments.append(tensor)
        else:
            content = pack(tensor.permute(port.dim_order), port.value.format)
            add_block(port.value.storage, _block(port.value.storage, NAN, content))
    for storage in dict.fromkeys(result.storage for result in results):
        if storage not in blocks:
            add_block(storage, _block(storage, UNWRITTEN))
    for storage in _constants(plan):
        content = pack(storage.data, storage.format).ljust(storage.capacity, b"\0")
        blocks[storage] = constant(_block(storage, NAN, content))

    fillers = {port.value.storage: NAN for port in plan.inputs}
    steps = [_moved_into(blocks, step) for step in plan.steps]
    outputs = [tensor_port("a result", blocks[result.storage]) for result in results]
    written = LoadedPlan(replace(plan, inputs=ports, outputs=outputs, steps=steps))(*arguments)
    return [
        _unpack(result, block, fillers.get(result.storage, UNWRITTEN))
        for result, block in zip(results, written, strict=True)
    ]


def _constants(plan):
    bound = dict.fromkeys(region.storage for step in plan.steps for region in step.regions())
    return [s for s in bound if s.data is not None and not is_large(Value(s, None, (), ()))]


def _block(storage, filler, content=b""):
    block = torch.full([storage.capacity + 2 * GUARD_BYTES], filler, dtype=torch.uint8)
    block.numpy()[GUARD_BYTES : GUARD_BYTES + len(content)] = memoryview(content)
    return block


def _moved_into(blocks, step):
    def moved(region):
        if region is None or region.storage not in blocks:
            return region
        block = blocks[region.storage].storage
        return Region(block, region.offset + GUARD_BYTES, region.size + GUARD_BYTES)

    def guarded(choice):
        dispatches = [replace(d, regions=tuple(map(moved, d.regions))) for d in choice.dispatches]
        return replace(choice, dispatches=dispatches)

    return replace(step, choices=[guarded(choice) for choice in step.choices])


def _unpack(result, block, filler):
    end = GUARD_BYTES + round_up(result.storage.count, 4) * result.format.bits // 8
    assert (block[:GUARD_BYTES] == filler).all(), "a kernel wrote before its output"
    assert (block[end:] == filler).all(), "a kernel wrote past its output's last quad"
    elements = block[GUARD_BYTES:end].clone().view(dtype_with_bits_of(result.format))
    return elements.as_strided(result.shape, result.strides, result.offset).to(result.dtype)
