"""Recognizes a matrix that is decoded from codes, so that its reader can take the codes instead."""

from dataclasses import replace

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.operations.codebook import DecodeCodebook
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.lookup import Codebooks, Layout, Lookup, Scaling, Table
from vkq.backend.values import Value


def table_behind(flow: Dataflow, matrix: Value) -> Table:
    """The matrix itself, if nothing is known of how it is made."""
    columns = matrix.shape[1]
    if scaled := flow.producer(matrix, Dequantize):
        task, dequantize = scaled
        if task.result.axes == matrix.axes and not dequantize.subtract_integers:
            height, width = dequantize.blocks.block
            scaling = Scaling(dequantize.scale, dequantize.zero_point, (height, width))
            inner = table_behind(flow, dequantize.source)
            return replace(
                Table(dequantize.source, columns) if inner.scaling else inner, scaling=scaling
            )
    if coded := flow.producer(matrix, DecodeCodebook):
        task, decode = coded
        whole = matrix.has_order([0, 1]) and matrix.count == task.result.count
        if whole and decode.source.rank == 2 and decode.source.shape[0] == matrix.shape[0]:
            height, width = decode.blocks.block
            return Table(
                decode.source, columns, codebooks=Codebooks(decode.codebook, (height, width))
            )
    return Table(matrix, columns)


def fuse_lookups(flow: Dataflow) -> None:
    for task, lookup in flow.each(Lookup):
        table = lookup.table
        if table.layout == Layout.PLAIN and table.scaling is None:
            flow.replace(task, replace(lookup, table=table_behind(flow, table.codes)))
