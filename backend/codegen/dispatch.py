"""One launch of a kernel, held to the limits of the weakest device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from vkq.backend.codegen.reflection import Block, Kernel, load_kernel
from vkq.backend.ir.formats import Format, float_bits
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, ceil_div, maximum, upper
from vkq.backend.ir.values import Region, Value
from vkq.backend.target import limits

Argument: TypeAlias = Value | Region | Format | Size | float | Sequence[Size]


@dataclass(frozen=True)
class Dispatch:
    kernel: Kernel
    specialization: tuple[int, ...]
    regions: tuple[Region | None, ...]  # None for the parameter block and the status word
    push: tuple[Size, ...]
    parameters: tuple[Size, ...]
    groups: tuple[Size, Size, Size]
    cost: Size


def launch(
    kernel: str | Kernel,
    arguments: Mapping[str, Argument],
    *,
    threads: Size,
    workgroup: int,
    cost: Size,
) -> Dispatch:
    """`arguments` names the kernel's buffers, specialization constants and block members."""
    if isinstance(kernel, str):
        kernel = load_kernel(kernel)
    unused = dict(arguments)
    specialization = [workgroup, *kernel.constant_defaults[1:]]
    for name, constant_id in kernel.constant_ids.items():
        if name in unused:
            (word,) = _words(unused.pop(name))
            assert isinstance(word, int), f"{name} must be known at export"
            specialization[constant_id] = word & 0xFFFF_FFFF
    regions = [
        None if slot.uniform or slot.name == "status" else _region(unused.pop(slot.name))
        for slot in kernel.slots
    ]
    push, parameters = _fill(kernel.push, unused), _fill(kernel.uniform, unused)
    assert not unused, f"the kernel {kernel.name} takes no {sorted(unused)}"

    groups = ceil_div(threads, workgroup)
    rows = maximum(ceil_div(groups, limits.MAX_GROUPS), 1)
    dispatch = Dispatch(
        kernel,
        tuple(specialization),
        tuple(regions),
        (*push, *[0] * (kernel.push.words - len(push))),
        parameters,
        (ceil_div(groups, rows), rows, 1),
        cost,
    )
    _check_limits(dispatch, threads)
    return dispatch


def _region(argument: Argument) -> Region:
    region = argument.region() if isinstance(argument, Value) else argument
    assert isinstance(region, Region)
    return region


def _words(argument: Argument) -> list[Size]:
    assert not isinstance(argument, Value | Region)
    if isinstance(argument, Format):
        return [argument.code]
    if isinstance(argument, float):
        return [float_bits(argument)]
    if isinstance(argument, Sequence):
        return list(argument)
    return [int(argument) if isinstance(argument, int) else argument]


def _fill(block: Block, arguments: dict[str, Argument]) -> tuple[Size, ...]:
    words: list[Size] = []
    for name, first in block.members.items():
        assert len(words) <= first, f"the member before {name} was given too many words"
        words += [0] * (first - len(words))
        words += _words(arguments.pop(name))
    if len(words) > block.words:
        raise Unsupported("the tensors have too many dimensions for the kernel")
    return tuple(words)


def _check_limits(dispatch: Dispatch, threads: Size) -> None:
    kernel, constants = dispatch.kernel, dispatch.specialization
    shared = sum(4 * words * math.prod(constants[i] for i in ids) for words, ids in kernel.shared)
    assert shared <= limits.MAX_SHARED_BYTES
    assert constants[0] <= limits.MAX_WORKGROUP
    assert kernel.push.words <= limits.MAX_PUSH_WORDS
    assert sum(not slot.uniform for slot in kernel.slots) <= limits.MAX_STORAGE_BUFFERS
    if upper(threads) >= 1 << 31:
        raise Unsupported(f"the kernel {kernel.name} would need more than 2^31 threads")
    for slot, region in zip(kernel.slots, dispatch.regions, strict=True):
        if region is not None and upper(region.size) > limits.MAX_BINDING_BYTES:
            raise Unsupported(f"'{slot.name}' of the kernel {kernel.name} would exceed 128 MiB")
