"""Stores a plan's kernels. Most are variants of each other, so one may be edits to an earlier one.

The edits are words: a count, that many new words, and then the length and the start of a run of
the base's words; and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from vkq.backend.serialization.varints import from_varints, to_varints

NO_BASE = -1

_HEADER_WORDS = 5
_LEAST_SHARED = 0.25  # of its instructions, for edits to pay


@dataclass(frozen=True)
class StoredKernel:
    data: bytes
    base: int = NO_BASE


class KernelStore:
    def __init__(self) -> None:
        self._earlier: list[tuple[str, bytes]] = []
        self._stored: dict[bytes, StoredKernel] = {}

    def add(self, name: str, code: bytes) -> StoredKernel:
        """Takes the plan's kernels in their order."""
        family = name.partition("_")[0]
        if code not in self._stored:
            base = self._nearest(family, code)
            words = code if base == NO_BASE else _edits(code, self._earlier[base][1])
            self._stored[code] = StoredKernel(to_varints(words), base)
        self._earlier.append((family, code))
        return self._stored[code]

    def _nearest(self, family: str, code: bytes) -> int:
        own = _places_in(code).keys()
        shared = {
            index: len(own & _places_in(other).keys())
            for index, (its_family, other) in enumerate(self._earlier)
            if its_family == family
        }
        best = max(shared, key=shared.__getitem__, default=NO_BASE)
        return best if shared.get(best, 0) >= _LEAST_SHARED * len(own) else NO_BASE


@lru_cache(maxsize=128)
def _instructions(code: bytes) -> list[bytes]:
    """The header counts as one."""
    lengths, starts = (np.frombuffer(code, "<u4") >> 16).tolist(), [0, _HEADER_WORDS]
    while starts[-1] < len(lengths):
        starts.append(starts[-1] + max(lengths[starts[-1]], 1))
    return [code[4 * start : 4 * end] for start, end in pairwise(starts)]


@lru_cache(maxsize=128)
def _places_in(code: bytes) -> dict[bytes, int]:
    """Returns where each instruction first stands, in bytes."""
    places: dict[bytes, int] = {}
    place = 0
    for instruction in _instructions(code):
        places.setdefault(instruction, place)
        place += len(instruction)
    return places


def _edits(code: bytes, base: bytes) -> bytes:
    places, edits = _places_in(base), bytearray()
    new, start, end = b"", 0, 0  # the edit that is being gathered: new words, and then a run

    def finish() -> None:
        edits.extend(_words(len(new) // 4) + new + _words((end - start) // 4, start // 4))

    for instruction in _instructions(code):
        if end > start and base.startswith(instruction, end):
            end += len(instruction)
            continue
        if end > start:
            finish()
            new, start, end = b"", 0, 0
        if instruction in places:
            start, end = places[instruction], places[instruction] + len(instruction)
        else:
            new += instruction
    finish()
    return bytes(edits)


def _words(*numbers: int) -> bytes:
    return b"".join(each.to_bytes(4, "little") for each in numbers)


def restored(kernels: Sequence[StoredKernel], index: int) -> bytes:
    """Returns a kernel's code, as the runtime's read_kernels does."""
    stored, base = from_varints(kernels[index].data), kernels[index].base
    if base == NO_BASE:
        return stored
    words, base_code = np.frombuffer(stored, "<u4").tolist(), restored(kernels, base)
    code, at = bytearray(), 0
    while at < len(words):
        end = at + 1 + words[at]
        length, start = words[end : end + 2]
        code += stored[4 * (at + 1) : 4 * end] + base_code[4 * start : 4 * (start + length)]
        at = end + 2
    return bytes(code)
