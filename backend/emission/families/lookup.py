"""Reads rows of an embedding table, and decodes only those. See lookup.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import UNUSED, pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import qparam_arguments, with_offset
from vkq.backend.emission.embedding_tables import BAD_INDEX, RowData, table_parts
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import ceil_div, is_multiple
from vkq.backend.ir.values import Value
from vkq.backend.operations.codebook import BAD_CODE
from vkq.backend.operations.layouts import in_order, reshape
from vkq.backend.operations.lookup import EmbeddingTable, Lookup, Scaling
from vkq.backend.operations.qparams import may_be_extreme
from vkq.backend.target.tuning import Tuning
from vkq.backend.weights.matrix import PANEL

_NO_CODEBOOK: Arguments = {
    "ENTRIES": 0,
    "WIDTH": 1,
    "CODEBOOK_FORMAT": UNUSED.format,
    "codebook": UNUSED,
    **dict.fromkeys(["codebook_blocks", "codebooks_per_row", "codebook_offset", "code_fault"], 0),
}


@dataclass(frozen=True)
class LookupProblem:
    views: dict[str, Value]  # the indices, and the target with a row for each
    table_parts: list[Arguments]


@prepares(Lookup)
def _prepare(emitter: Emitter, lookup: Lookup, result: Value) -> Iterator[LookupProblem]:
    indices = in_order(emitter, reshape(emitter, lookup.indices, [lookup.indices.count]))
    padded_columns = ceil_div(lookup.table.columns, 4) * 4
    target = result.view([indices.count, padded_columns], [padded_columns, 1])
    scaling, scaling_data = _scaling(emitter, lookup.table)
    codebooks, codebook_data = _codebooks(emitter, lookup)
    shared: Arguments = {
        **scaling,
        **codebooks,
        "INDICES_FORMAT": indices.format,
        "TARGET_FORMAT": target.format,
        "CODE_BIAS": lookup.table.code_bias,
        "index_fault": emitter.fault(BAD_INDEX, lookup.node),
    }
    parts = table_parts(emitter, lookup.table, scaling_data | codebook_data)
    yield LookupProblem({"indices": indices, "target": target}, [shared | part for part in parts])


def _scaling(emitter: Emitter, table: EmbeddingTable) -> tuple[Arguments, dict[str, RowData]]:
    scaling = table.scaling or Scaling(1.0, 0, (1, 1))
    height, width = scaling.block
    per_row = table.columns // width
    arguments: Arguments = {
        "SCALED": table.scaling is not None,
        "EXTREME_SCALES": may_be_extreme(scaling.scale),
        "WHOLE_QUADS": per_row == 1 or is_multiple(width, 4),
        "scale_blocks": [*divisor(height), *divisor(width)],
        "scales_per_row": per_row,
        "IN_SUPERBLOCKS": scaling.superblock_shift is not None,
        "zero_shift": scaling.superblock_shift or 0,
    }
    data = {}
    for name, qparam in [("scale", scaling.scale), ("zero", scaling.zero_point)]:
        per_block, described = qparam_arguments(emitter, name, qparam)
        arguments |= described | {f"{name}s_offset": 0}
        if isinstance(qparam, Value) and table.panel_rows:  # as the linear layer has packed it
            arguments[f"{name.upper()}_FORMAT"] = qparam.format
            data[f"{name}s"] = RowData(qparam, PANEL)
        elif per_block is not None:
            grid = per_block.view([table.rows // height, per_row], [per_row, 1])
            data[f"{name}s"] = RowData(grid, height)
    return arguments, data


def _codebooks(emitter: Emitter, lookup: Lookup) -> tuple[Arguments, dict[str, RowData]]:
    books = lookup.table.codebooks
    if books is None:
        return _NO_CODEBOOK, {}
    entries = in_order(emitter, books.entries)
    rows, per_row, count, width = entries.shape
    arguments: Arguments = {
        "ENTRIES": count,
        "WIDTH": width,
        "CODEBOOK_FORMAT": entries.format,
        "codebook_blocks": [*divisor(books.block[0]), *divisor(books.block[1])],
        "codebooks_per_row": per_row,
        "code_fault": emitter.fault(BAD_CODE, lookup.node),
    }
    matrix = reshape(emitter, entries, [rows, per_row * count * width])
    return arguments, {"codebook": RowData(matrix, books.block[0])}


@candidate_for(Lookup)
class LookupKernel(KernelFamily[LookupProblem, int]):
    def configurations(self, problem: LookupProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: LookupProblem, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            target = piece["target"]
            quads = target.count // 4
            own = with_offset("indices", piece["indices"]) | with_offset("target", target)
            for part in problem.table_parts:
                arguments = part | own | {"quad_count": quads}
                yield launch(
                    "lookup", arguments, threads=quads, workgroup=workgroup, cost=target.count
                )
