"""Lets a lookup read a table's codes, or the packed weights of a tied linear layer."""

from dataclasses import replace

import torch

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.fusion.weights import linear_matrix
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import same_places
from vkq.backend.operations.codebook import DecodeCodebook
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.lookup import Codebooks, Layout, Lookup, Scaling, Table
from vkq.backend.operations.matmul import Matmul
from vkq.backend.weights.matrix import Matrix


def _table_behind(flow: Dataflow, matrix: Value) -> Table:
    """The matrix itself, if nothing is known of how it is made."""
    columns = matrix.shape[1]
    if scaled := flow.producer(matrix, Dequantize):
        task, dequantize = scaled
        if same_places(task.result, matrix) and not dequantize.subtract_integers:
            height, width = dequantize.blocks.block
            inner = _table_behind(flow, dequantize.source)
            if inner.scaling or dequantize.source.format != FLOAT32:
                inner = Table(dequantize.source, columns)
            scaling = Scaling(dequantize.scale, dequantize.zero_point, (height, width))
            return replace(inner, scaling=scaling)
    if coded := flow.producer(matrix, DecodeCodebook):
        task, decode = coded
        whole = matrix.has_order([0, 1]) and matrix.count == task.result.count
        if whole and decode.source.rank == 2 and decode.source.shape[0] == matrix.shape[0]:
            height, width = decode.blocks.block
            codebooks = Codebooks(decode.codebook, (height, width))
            return Table(decode.source, columns, codebooks=codebooks)
    return Table(matrix, columns)


def _equal(a: Matrix, b: Matrix) -> bool:
    pairs = [(a.scales, b.scales), (a.zeros, b.zeros), (a.codes, b.codes)]
    return a.kind == b.kind and all(x is None or y is None or torch.equal(x, y) for x, y in pairs)


def _tied_table(flow: Dataflow, table: Value) -> Table | None:
    rows, columns = table.shape
    candidates = [
        matrix
        for _, product in flow.each(Matmul)
        if isinstance(matrix := product.weight, Matrix) and matrix.codes.shape == (rows, 1, columns)
    ]
    own = linear_matrix(flow, table) if candidates and table.dtype.is_floating_point else None
    if own is None or own.codes.is_meta or own.codebook is not None or not own.has_whole_zeros:
        return None
    tied = next((matrix for matrix in candidates if _equal(matrix, own)), None)
    if tied is None:
        return None
    scales, zeros = tied.packed_scales, tied.packed_zeros
    scaling = (
        Scaling(scales or 1.0, zeros or 0, (1, columns // tied.groups)) if scales or zeros else None
    )
    return Table(
        tied.packed,
        columns,
        tied.format,
        Layout.PANELS,
        scaling=scaling,
        panel_rows=len(tied.codes),
    )


def fuse_lookups(flow: Dataflow) -> None:
    for task, lookup in flow.each(Lookup):
        table = lookup.table
        # A table that was rounded to 16 bits, and then widened, must keep that rounding.
        rounds_alike = table.codes.format in (task.result.format, FLOAT32)
        if table.layout == Layout.PLAIN and table.scaling is None and rounds_alike:
            fused = _tied_table(flow, table.codes) or _table_behind(flow, table.codes)
            flow.replace(task, replace(lookup, table=fused))
