"""Binds an embedding table, in parts if it is larger than a binding. See table.glsl."""

from collections.abc import Iterator, Mapping
from math import lcm
from typing import NamedTuple

from vkq.backend.codegen.binding import bind
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.operation import Builder
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, ceil_div, upper_bound
from vkq.backend.ir.values import Value, compact, spans
from vkq.backend.ir.views import narrow
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.lookup import EmbeddingTable
from vkq.backend.target.limits import USABLE_BINDING_BYTES
from vkq.backend.weights.matrix import PANEL

BAD_INDEX = "index {} lies outside the table of {} rows"


class RowData(NamedTuple):
    """A matrix that is cut along with the table, such as its scales."""

    matrix: Value
    rows_served: Size  # how many of the table's rows each of its own belongs to


def table_parts(
    builder: Builder, table: EmbeddingTable, others: Mapping[str, RowData]
) -> Iterator[Arguments]:
    """The arguments for each span of rows. A kernel skips the indices outside its span."""
    codes = in_order(builder, table.codes)
    codes = codes if table.fields else compact(codes)
    data = {"table": RowData(codes, PANEL if table.panel_rows else 1), **others}
    for first, count in list(spans(table.rows, _rows_per_part(table, data))) or [(0, 0)]:
        arguments: Arguments = {
            "TABLE_FORMAT": table.fields or codes.format,
            "LAYOUT": table.layout,
            "columns": table.columns,
            "row_quads": divisor(ceil_div(table.columns, 4)),
            "rows": table.rows,
            "first_row": first,
            "window_rows": count,
            "row_bits": codes.shape[1] * codes.format.bits,
        }
        for name, (matrix, served) in data.items():
            if matrix.shape[0] != 1:
                matrix = narrow(matrix, 0, first // served, ceil_div(count, served))
            bound = bind(matrix)
            unit = codes.format.bits if name == "table" else 1  # the table's offset is in bits
            arguments |= {name: bound.region, f"{name}_offset": bound.offset * unit}
        yield arguments


def _rows_per_part(table: EmbeddingTable, data: Mapping[str, RowData]) -> int:
    length = max(upper_bound(table.rows), 1)
    for matrix, served in data.values():
        row_bits = max(upper_bound(matrix.shape[1]) * matrix.format.bits, 1)
        fitting = USABLE_BINDING_BYTES * 8 // row_bits
        if upper_bound(matrix.shape[0]) > fitting:
            length = min(length, fitting * upper_bound(served))
    if length < upper_bound(table.rows):
        # A part must start at a whole row of each matrix.
        unit = lcm(*(upper_bound(n) for matrix, n in data.values() if matrix.shape[0] != 1))
        length = length // unit * unit
    if length == 0:
        raise Unsupported("a row, or a block of rows, takes more than 128 MiB")
    return length
