"""Stores equal lists of a plan once.

A model's layers launch their kernels with the same constants and parameters, and a step's choices
have the same bindings. FlatBuffer tables may share a vector, but flatc's JSON cannot say so. So a
repeated list is left empty there, and its offset is then pointed at the first.
"""

import itertools
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

from flatbuffers.table import Table

# The numbers of fields in plan.fbs, which never change.
_STEPS, _CHOICES, _DISPATCHES = 7, 2, 4
_LISTS = {"specialization": 1, "bindings": 2, "push": 3, "parameters": 4, "groups": 6}

Document: TypeAlias = dict[str, Any]
# A dispatch's number in the plan, its field, and the number of the first dispatch with that list.
Repeat: TypeAlias = tuple[int, int, int]


def without_repeats(document: Document) -> tuple[Document, list[Repeat]]:
    firsts: dict[tuple[str, str], int] = {}
    repeats: list[Repeat] = []
    numbers = itertools.count()

    def thinned(dispatch: Document) -> Document:
        number, dispatch = next(numbers), dict(dispatch)
        for name, field in _LISTS.items():
            first = firsts.setdefault((name, repr(dispatch[name])), number)
            if first != number:
                dispatch[name] = []
                repeats.append((number, field, first))
        return dispatch

    steps = [
        step
        | {
            "choices": [
                c | {"dispatches": list(map(thinned, c["dispatches"]))} for c in step["choices"]
            ]
        }
        for step in document["steps"]
    ]
    return document | {"steps": steps}, repeats


def with_shared_lists(body: bytes, repeats: list[Repeat]) -> bytes:
    patched = bytearray(body)
    plan = Table(body, struct.unpack_from("<I", body)[0])
    dispatches = [
        dispatch
        for step in _tables(plan, _STEPS)
        for choice in _tables(step, _CHOICES)
        for dispatch in _tables(choice, _DISPATCHES)
    ]
    for number, field, first in repeats:
        # An offset only points forward. flatc writes from the end, so the first list lies later.
        target = plan.Indirect(_place_of(dispatches[first], field))
        place = _place_of(dispatches[number], field)
        struct.pack_into("<I", patched, place, target - place)
    return bytes(patched)


def _place_of(table: Any, field: int) -> int:
    """A table's vtable has two 16-bit sizes, and then each field's position."""
    return int(table.Pos + table.Offset(4 + 2 * field))


def _tables(parent: Any, field: int) -> Iterator[Any]:
    offset = _place_of(parent, field) - parent.Pos
    for index in range(parent.VectorLen(offset)):
        yield Table(parent.Bytes, parent.Indirect(parent.Vector(offset) + 4 * index))
