"""Tells the runtime which part of a KV cache is in use, so that a saved state has only that."""

from collections.abc import Sequence
from typing import Any

from vkq._format import CACHE_NAMES, FILLED_ROWS
from vkq.backend.ir.graph import State


def rows_of(state: State, states: Sequence[State]) -> dict[str, Any]:
    """Returns the state's field `rows`, or no field for any state but a decoder's cache."""
    owner, dot, own_name = state.name.rpartition(".")
    names = [each.name for each in states]
    counter = f"{owner}{dot}{FILLED_ROWS}"
    if not own_name.startswith(CACHE_NAMES) or counter not in names or state.value.rank != 4:
        return {}
    _, _, count, width = state.initial.shape
    if state.value.strides[2:] != (width, 1):
        return {}
    row_bytes = width * state.value.format.bits // 8
    return {"rows": {"count": count, "bytes": row_bytes, "counter": names.index(counter)}}
