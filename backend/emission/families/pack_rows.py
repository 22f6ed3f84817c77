"""Packs rows for an int8 KV cache, a row to a thread. See pack_rows.comp."""

from collections.abc import Iterator
from typing import TypeAlias

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import product
from vkq.backend.ir.terms import coordinate
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import memory_order, permute
from vkq.backend.operations.layouts import in_quads, reshape
from vkq.backend.operations.lookup import EmbeddingTable, Layout, Lookup
from vkq.backend.operations.packed_rows import CODES, PackRows, UnpackRows
from vkq.backend.target.tuning import Tuning

Views: TypeAlias = dict[str, Value]


def _as_rows(emitter: Emitter, view: Value) -> Value:
    return reshape(emitter, view, [product(view.shape[:-1]), view.shape[-1]])


@prepares(PackRows)
def _prepare(emitter: Emitter, pack: PackRows, result: Value) -> Iterator[Views]:
    source, target = (permute(each, memory_order(result)) for each in (pack.source, result))
    source = in_quads(emitter, _as_rows(emitter, source))
    yield {"source": source, "target": _as_rows(emitter, target)}


@prepares(UnpackRows)
def _look_up_every_row(emitter: Emitter, unpack: UnpackRows, result: Value) -> list[Views]:
    rows = _as_rows(emitter, unpack.source)
    table = EmbeddingTable(rows, result.shape[-1], CODES, Layout.ROWWISE)
    emitter.emit(Lookup(table, coordinate(rows.shape[:1], 0), emitter.origin.name), result)
    return []


@candidate_for(PackRows)
class PackRowsKernel(KernelFamily[Views, int]):
    def configurations(self, problem: Views, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: Views, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem, [0]):
            source = piece["source"]
            rows, width = source.shape
            arguments: Arguments = {
                **with_offset("source", source),
                **with_offset("target", piece["target"]),
                "SOURCE_FORMAT": source.format,
                "row_count": rows,
                "row_quads": width // 4,
                "source_stride": source.strides[0],
            }
            yield launch(
                "pack_rows", arguments, threads=rows, workgroup=workgroup, cost=rows * width
            )
