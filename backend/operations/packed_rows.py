"""Rows as an int8 KV cache holds them: 8-bit codes, then an fp32 scale and an fp32 offset."""

from dataclasses import dataclass

from vkq.backend.ir.formats import Format, Kind
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import narrow

TAIL_BYTES = 8
CODES = Format(Kind.UNSIGNED, 8)


@dataclass(frozen=True)
class PackRows(Operation):
    """Each row's codes span it from its least element to its greatest."""

    source: Value


@dataclass(frozen=True)
class UnpackRows(Operation):
    source: Value


def without_tails(rows: Value) -> Value:
    return narrow(rows, -1, 0, rows.shape[-1] - TAIL_BYTES)


def with_tails(cache: Value) -> Value:
    """Attention's keys or values, with all that it reads of them if they are codes."""
    return narrow(cache, -1, 0, cache.shape[-1] + TAIL_BYTES) if cache.format == CODES else cache
