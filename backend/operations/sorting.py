"""Sorting and searching, on int32 keys, and the scatter that sorting makes repeatable."""

from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value
from vkq.backend.operations.reduce import Reduction


@dataclass(frozen=True)
class Sort(Operation):
    """The positions of each row's keys, from the least. Equal keys keep their order.

    The result's rows may be shorter, and then hold only the first positions.
    """

    keys: Value  # [rows, length]


@dataclass(frozen=True)
class Search(Operation):
    """For each key, how many of its row's boundaries go before it."""

    boundaries: Value  # [rows, count], each row in order
    keys: Value  # [rows, columns]
    counts_equal: bool


@dataclass(frozen=True)
class ReduceSegments(Operation):
    """Combines each element of the base with the values in its segment, in their order."""

    base: Value  # [lines, places, inner]
    values: Value  # [lines, count, inner]
    order: Value  # [lines, count]: the values, sorted by their places
    starts: Value  # [lines, places + 1]: where each place's segment of that order begins
    function: Reduction
    includes_base: bool  # or else the base stays only where a segment is empty
