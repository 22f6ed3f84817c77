"""Lets a lookup read a table's codes, or the packed weights of a tied linear layer."""

from dataclasses import replace

import torch

from vkq.backend.fusion.constant_weights import linear_matrix
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.values import Value, compact_floats
from vkq.backend.ir.views import unsqueeze
from vkq.backend.operations.codebook import DecodeCodebook
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.lookup import Codebooks, EmbeddingTable, Layout, Lookup, Scaling
from vkq.backend.operations.matmul import Matmul
from vkq.backend.weights.matrix import Matrix


def fuse_lookups(flow: Dataflow) -> None:
    """Decodes only the rows that are looked up.

        table = dequantize(codes, scale, zero)
        y     = Lookup(table, indices)      ->      y = Lookup((codes, scale, zero), indices)

    A table that a linear layer has too, as a language model's head does, is stored once.
    Runs after absorb_weights and join_siblings, which settle how those layers are packed.
    """
    for task, lookup in flow.each(Lookup):
        table = lookup.table
        # A table that was rounded to 16 bits, and then widened, must keep that rounding.
        rounds_alike = table.codes.format in (task.result.format, FLOAT32)
        if table.layout == Layout.PLAIN and table.scaling is None and rounds_alike:
            matrix = _equal_linear_weight(flow, table.codes) or _in_superblocks(flow, table.codes)
            fused = _packed_table(matrix) if matrix else _table_behind(flow, table.codes)
            flow.replace(task, replace(lookup, table=fused))


def _table_behind(flow: Dataflow, rows: Value) -> EmbeddingTable:
    """Codebooks, scaling, both or neither, as far as it is known how the rows are computed."""
    dequantize = flow.computed_by(rows, Dequantize)
    if dequantize is None or dequantize.subtract_integers:
        return _coded_table(flow, rows) or EmbeddingTable(rows, rows.shape[1])
    codes, (height, width) = dequantize.source, dequantize.blocks.block
    coded = _coded_table(flow, codes) if codes.format == FLOAT32 else None
    scale = dequantize.scale
    scale = compact_floats(scale) if isinstance(scale, Value) else scale
    scaling = Scaling(scale, dequantize.zero_point, (height, width))
    return replace(coded or EmbeddingTable(codes, rows.shape[1]), scaling=scaling)


def _coded_table(flow: Dataflow, rows: Value) -> EmbeddingTable | None:
    found = flow.producer(rows, DecodeCodebook)
    if found is None:
        return None
    task, decode = found
    is_whole = rows.has_order([0, 1]) and rows.count == task.result.count
    if not is_whole or decode.source.rank != 2 or decode.source.shape[0] != rows.shape[0]:
        return None
    height, width = decode.blocks.block
    codebooks = Codebooks(decode.codebook, (height, width))
    return EmbeddingTable(decode.source, rows.shape[1], codebooks=codebooks)


def _packed_table(matrix: Matrix) -> EmbeddingTable:
    columns, scaling = matrix.codes.shape[2], None
    scales, zeros = matrix.packed_scales, matrix.packed_zeros or matrix.packed_factors
    if scales or zeros:
        shift = matrix.superblocks.zero_shift if matrix.superblocks else None
        scaling = Scaling(scales or 1.0, zeros or 0, (1, columns // matrix.groups), shift)
    entries, codebooks = matrix.packed_codebook, None
    if entries:
        codebooks = Codebooks(unsqueeze(entries, -1), (len(matrix.codes), columns))
    return EmbeddingTable(
        matrix.packed,
        columns,
        matrix.format,
        Layout.PANELS,
        codebooks=codebooks,
        scaling=scaling,
        panel_rows=len(matrix.codes),
    )


def _in_superblocks(flow: Dataflow, rows: Value) -> Matrix | None:
    """Only a linear layer's layout has these, so such a table gets it even if it is not tied."""
    dequantize = flow.computed_by(rows, Dequantize)
    if dequantize is None or not flow.computed_by(dequantize.scale, Dequantize):
        return None
    matrix = linear_matrix(flow, rows)
    return matrix if matrix and matrix.superblocks else None


def _equal_linear_weight(flow: Dataflow, rows: Value) -> Matrix | None:
    """By value, since quantizing a model gives tied layers a copy each."""
    n, k = rows.shape
    weights = [matmul.weight for _, matmul in flow.each(Matmul)]
    alike = [each for each in weights if isinstance(each, Matrix) and each.codes.shape == (n, 1, k)]
    own = linear_matrix(flow, rows) if alike and rows.dtype.is_floating_point else None
    if own is None or own.codes.is_meta or own.gains is not None or own.rounding:
        return None
    if not (own.has_whole_zeros or own.superblocks):
        return None
    return next((matrix for matrix in alike if _are_equal(matrix, own)), None)


def _are_equal(a: Matrix, b: Matrix) -> bool:
    pairs = [(a.scales, b.scales), (a.zeros, b.zeros), (a.codes, b.codes)]
    return a.kind == b.kind and all(x is None or y is None or torch.equal(x, y) for x, y in pairs)
