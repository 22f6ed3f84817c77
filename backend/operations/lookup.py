"""Reads rows of an embedding table, decoding only those rows. See table.glsl."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import lcm

import torch

from vkq.backend.codegen.binding import UNUSED, bind, is_multiple, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.formats import Format
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, ceil_div, upper
from vkq.backend.ir.values import Value, compact, empty_rows, windows
from vkq.backend.ir.views import narrow
from vkq.backend.operations.codebook import BAD_CODE
from vkq.backend.operations.pointwise import in_order, reshape
from vkq.backend.operations.qparams import Parameter, may_be_extreme, parameter_arguments
from vkq.backend.target.limits import MAX_BINDING_BYTES
from vkq.backend.target.tuning import Tuning
from vkq.backend.weights.matrix import PANEL

BAD_INDEX = "an index lies outside the table"
_WINDOW_BITS = (MAX_BINDING_BYTES - (16 << 10)) * 8


class Layout(IntEnum):
    PLAIN = 0
    HIGH_NIBBLE_FIRST = 1
    ROWWISE = 2
    PANELS = 3  # each row of the codes, scales and zero points is a panel


@dataclass(frozen=True)
class Scaling:
    """(code - zero point) * scale, with one of each per block."""

    scale: Parameter
    zero_point: Parameter
    block: tuple[Size, Size]


@dataclass(frozen=True)
class Codebooks:
    entries: Value  # [row blocks, column blocks, entries, width]
    block: tuple[Size, Size]  # in codes


@dataclass(frozen=True)
class Table:
    codes: Value  # [rows, anything]
    columns: Size
    fields: Format | None = None  # if the codes are bytes that hold several
    layout: Layout = Layout.PLAIN
    code_bias: int = 0  # subtracted from each field
    codebooks: Codebooks | None = None
    scaling: Scaling | None = None  # after the codebooks, if there are both
    panel_rows: int | None = None  # how many rows the panels hold

    @property
    def rows(self) -> Size:
        return self.panel_rows or self.codes.shape[0]


def table_windows(
    plan: PlanBuilder, table: Table, grids: dict[str, tuple[Value, Size]]
) -> Iterator[dict[str, Argument]]:
    """Binds windows of rows. Each grid comes with the number of table rows per row of its own."""
    codes = in_order(plan, table.codes)
    codes = codes if table.fields else compact(codes)
    grids = {"table": (codes, PANEL if table.panel_rows else 1), **grids}
    length = max(upper(table.rows), 1)
    for grid, served in grids.values():
        fitting = _WINDOW_BITS // max(upper(grid.shape[1]) * grid.format.bits, 1)
        length = length if upper(grid.shape[0]) <= fitting else min(length, fitting * upper(served))
    if length < upper(table.rows):
        step = lcm(*(upper(served) for grid, served in grids.values() if grid.shape[0] != 1))
        length = length // step * step
    if length == 0:
        raise Unsupported("a row, or a block of rows, takes more than 128 MiB")
    for first, count in list(windows(table.rows, length)) or [(0, 0)]:
        arguments: dict[str, Argument] = {
            "TABLE_FORMAT": table.fields or codes.format,
            "LAYOUT": table.layout,
            "columns": table.columns,
            "row_quads": divisor(ceil_div(table.columns, 4)),
            "rows": table.rows,
            "first_row": first,
            "window_rows": count,
            "row_bits": codes.shape[1] * codes.format.bits,
        }
        for name, (grid, served) in grids.items():
            whole = grid.shape[0] == 1
            bound = bind(
                grid if whole else narrow(grid, 0, first // served, ceil_div(count, served))
            )
            scale = codes.format.bits if name == "table" else 1
            arguments |= {name: bound.region, f"{name}_offset": bound.offset * scale}
        yield arguments


@dataclass(frozen=True)
class Lookup(Operation):
    table: Table
    indices: Value
    node: str  # to name in an error

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        indices = in_order(plan, reshape(plan, self.indices, [self.indices.count]))
        quads = ceil_div(self.table.columns, 4)
        target = results[0].view([indices.count, quads * 4], [quads * 4, 1])
        grids: dict[str, tuple[Value, Size]] = {}
        shared = {
            **self._scaling(plan, grids),
            **self._codebooks(plan, grids),
            "INDICES_FORMAT": indices.format,
            "TARGET_FORMAT": target.format,
            "CODE_BIAS": self.table.code_bias,
            "index_fault": plan.fault(BAD_INDEX, self.node),
        }
        table = list(table_windows(plan, self.table, grids))

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            for some, rows in pieces([indices, target], [0]):
                arguments = shared | {"quad_count": some.count * quads}
                for name, bound in [("indices", bind(some)), ("target", bind(rows))]:
                    arguments |= {name: bound.region, f"{name}_offset": bound.offset}
                for window in table:
                    yield launch(
                        "lookup",
                        arguments | window,
                        threads=some.count * quads,
                        workgroup=tuning.workgroup,
                        cost=rows.count,
                    )

        plan.tuned(dispatches)

    def _scaling(
        self, plan: PlanBuilder, grids: dict[str, tuple[Value, Size]]
    ) -> dict[str, Argument]:
        table = self.table
        scaling = table.scaling or Scaling(1.0, 0, (1, 1))
        height, width = scaling.block
        per_row = table.columns // width
        arguments: dict[str, Argument] = {
            "SCALED": table.scaling is not None,
            "EXTREME_SCALES": may_be_extreme(scaling.scale),
            "WHOLE_QUADS": per_row == 1 or is_multiple(width, 4),
            "scale_blocks": [*divisor(height), *divisor(width)],
            "scales_per_row": per_row,
        }
        for name, parameter in [("scale", scaling.scale), ("zero", scaling.zero_point)]:
            grid, described = parameter_arguments(plan, name, parameter)
            arguments |= described | {f"{name}s_offset": 0}
            if grid is not None and table.panel_rows:
                grids[f"{name}s"] = grid, PANEL
            elif grid is not None:
                grids[f"{name}s"] = grid.view([table.rows // height, per_row], [per_row, 1]), height
        return arguments

    def _codebooks(
        self, plan: PlanBuilder, grids: dict[str, tuple[Value, Size]]
    ) -> dict[str, Argument]:
        books = self.table.codebooks
        if books is None:
            unused = ["codebook_blocks", "codebooks_per_row", "codebook_offset", "code_fault"]
            return {"codebook": UNUSED, **dict.fromkeys(unused, 0)}
        entries = in_order(plan, books.entries)
        rows, per_row, count, width = entries.shape
        grids["codebook"] = reshape(plan, entries, [rows, per_row * count * width]), books.block[0]
        return {
            "ENTRIES": count,
            "WIDTH": width,
            "CODEBOOK_FORMAT": entries.format,
            "codebook_blocks": [*divisor(books.block[0]), *divisor(books.block[1])],
            "codebooks_per_row": per_row,
            "code_fault": plan.fault(BAD_CODE, self.node),
        }


def check_indices(*tensors: Value | None) -> None:
    if any(tensor and tensor.dtype not in (torch.int32, torch.int64) for tensor in tensors):
        raise Unsupported("indices and offsets must be int32 or int64")


def look_up(plan: PlanBuilder, table: Table, indices: Value, dtype: torch.dtype) -> Value:
    check_indices(indices)
    result = empty_rows([*indices.shape, table.columns], dtype)
    return plan.compute(Lookup(table, indices, plan.origin.name), result)
