"""One launch of a kernel, held to the limits of the weakest device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

from vkq.backend.codegen.reflection import WORKGROUP_SIZE_ID, Block, Kernel, Slot, load_kernel
from vkq.backend.ir.formats import Format, float_bits
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, Size, ceil_div, maximum, upper_bound
from vkq.backend.ir.values import Region, Value
from vkq.backend.target import limits

Argument: TypeAlias = Value | Region | Format | Size | float | Sequence[Size | float]
# By the names in the GLSL: buffers, specialization constants, and members of the two blocks.
Arguments: TypeAlias = dict[str, Argument]


@dataclass(frozen=True)
class Dispatch:
    kernel: Kernel
    specialization: tuple[int, ...]
    regions: tuple[Region | None, ...]  # None for the parameter block and the status word
    push: tuple[Size, ...]
    parameters: tuple[Size, ...]
    groups: tuple[Size, Size, Size]
    cost: Size  # roughly, words moved; the runtime cuts submissions by it
    can_fail: bool  # whether it may report bad data; see status.glsl
    heeds_faults: bool  # whether it acts on what earlier dispatches have reported

    @property
    def workgroup(self) -> int:
        return self.specialization[WORKGROUP_SIZE_ID]

    @property
    def shared_bytes(self) -> int:
        return _shared_bytes(self.kernel, self.specialization)

    @property
    def texels(self) -> int:
        """The most in any of its texel buffers."""
        bound = zip(self.kernel.slots, self.regions, strict=True)
        counts = (
            upper_bound(region.size) // (4 * slot.texel_words)
            for slot, region in bound
            if region and slot.texel_words
        )
        return max(counts, default=0)

    def through_texels(self, **words: int) -> "Dispatch":
        """Reads these buffers as texels. Each gives the words that the kernel loads at a time."""
        return replace(self, kernel=_with_texels(self.kernel, tuple(words.items())))


@cache
def _with_texels(kernel: Kernel, words: tuple[tuple[str, int], ...]) -> Kernel:
    slots = (replace(slot, texel_words=dict(words).get(slot.name, 0)) for slot in kernel.slots)
    return replace(kernel, name=f"{kernel.name}_texels", slots=tuple(slots))


@cache
def _shared_bytes(kernel: Kernel, specialization: tuple[int, ...]) -> int:
    return 4 * kernel.shared_words(specialization)


def launch(
    kernel: str | Kernel,
    arguments: Mapping[str, Argument],
    *,
    threads: Size,
    workgroup: int,
    cost: Size,
) -> Dispatch:
    """Everything that the kernel declares must be given, and is encoded as it is declared."""
    if isinstance(kernel, str):
        kernel = load_kernel(kernel)
    _check_names(kernel, arguments)
    specialization = [0] * (max(kernel.constant_ids.values(), default=0) + 1)
    specialization[WORKGROUP_SIZE_ID] = workgroup
    for name, constant_id in kernel.constant_ids.items():
        specialization[constant_id] = _constant(name, arguments[name])
    push = _fill(kernel.push, arguments)

    # Groups fold into a second axis, as thread.glsl expects.
    groups = ceil_div(threads, workgroup)
    rows = maximum(ceil_div(groups, limits.MAX_GROUPS), 1)
    dispatch = Dispatch(
        kernel,
        tuple(specialization),
        tuple(_region(slot, arguments) for slot in kernel.slots),
        (*push, *[0] * (kernel.push.words - len(push))),
        _fill(kernel.uniform, arguments),
        (ceil_div(groups, rows), rows, 1),
        cost,
        can_fail=any(name.endswith("fault") and given != 0 for name, given in arguments.items()),
        heeds_faults=arguments.get("AFTER_FAULT", 0) != 0,
    )
    _check_limits(dispatch, threads)
    return dispatch


def _is_bound_by_runtime(slot: Slot) -> bool:
    return slot.uniform or slot.name == "status"


def _check_names(kernel: Kernel, arguments: Mapping[str, Argument]) -> None:
    declared = {*kernel.constant_ids, *kernel.push.members, *kernel.uniform.members}
    declared |= {slot.name for slot in kernel.slots if not _is_bound_by_runtime(slot)}
    if missing := declared - arguments.keys():
        raise TypeError(f"the kernel {kernel.name} also needs {sorted(missing)}")
    if unknown := arguments.keys() - declared:
        raise TypeError(f"the kernel {kernel.name} takes no {sorted(unknown)}")


def _region(slot: Slot, arguments: Mapping[str, Argument]) -> Region | None:
    if _is_bound_by_runtime(slot):
        return None
    argument = arguments[slot.name]
    if not isinstance(argument, Value | Region):
        raise TypeError(f"{slot.name} is a buffer, and was given {argument!r}")
    return argument.region() if isinstance(argument, Value) else argument


def _constant(name: str, argument: Argument) -> int:
    if not isinstance(argument, int | Format):
        raise TypeError(f"{name} takes an integer that export knows, and was given {argument!r}")
    return argument.code if isinstance(argument, Format) else int(argument) & 0xFFFF_FFFF


def _word(name: str, number: object, is_float: bool) -> Size:
    if is_float and isinstance(number, int | float):
        return float_bits(number)
    if not is_float and isinstance(number, int | Expression):
        return int(number) if isinstance(number, int) else number  # an enum or a bool too
    raise TypeError(f"{name} holds {'floats' if is_float else 'integers'}, not {number!r}")


def _fill(block: Block, arguments: Mapping[str, Argument]) -> tuple[Size, ...]:
    """A vector or an array may be given only its first words. The rest are zeros."""
    words: list[Size] = []
    for name, member in block.members.items():
        given = arguments[name]
        numbers = given if isinstance(given, Sequence) else [given]
        if len(numbers) > member.words:
            raise TypeError(f"{name} holds {member.words} words, and was given {len(numbers)}")
        words += [0] * (member.first_word - len(words))
        words += [_word(name, number, member.is_float) for number in numbers]
    return tuple(words)


def _check_limits(dispatch: Dispatch, threads: Size) -> None:
    kernel = dispatch.kernel
    assert kernel.push.words <= limits.MAX_PUSH_WORDS
    assert sum(not slot.uniform for slot in kernel.slots) <= limits.MAX_STORAGE_BUFFERS
    if upper_bound(threads) >= 1 << 31:
        raise Unsupported(f"the kernel {kernel.name} would need more than 2^31 threads")
    for slot, region in zip(kernel.slots, dispatch.regions, strict=True):
        if region is not None and upper_bound(region.size) > limits.MAX_BINDING_BYTES:
            raise Unsupported(f"'{slot.name}' of the kernel {kernel.name} would exceed 128 MiB")
