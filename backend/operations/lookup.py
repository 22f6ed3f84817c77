"""Reads rows of an embedding table, one by one or in bags."""

from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.ir.formats import Format
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value, empty_rows
from vkq.backend.operations.qparams import QParam


class Layout(IntEnum):
    PLAIN = 0
    HIGH_NIBBLE_FIRST = 1
    ROWWISE = 2  # each row ends with its scale and offset
    PANELS = 3  # a linear layer's packed weights; each row of `codes` is a panel


@dataclass(frozen=True)
class Scaling:
    """(code - zero point) * scale, with one of each per block."""

    scale: QParam
    zero_point: QParam
    block: tuple[Size, Size]
    # If the two are the fields and the factors of superblocks, in panels: their `zero_shift`.
    superblock_shift: int | None = None


@dataclass(frozen=True)
class Codebooks:
    entries: Value  # [row blocks, column blocks, entries, width]
    block: tuple[Size, Size]  # in codes


@dataclass(frozen=True)
class EmbeddingTable:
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


@dataclass(frozen=True)
class Lookup(Operation):
    table: EmbeddingTable
    indices: Value
    node: str  # to name in an error


class Tail(IntEnum):
    """What becomes of indices past an included last offset, which should be their number."""

    IGNORED = 0
    COUNTED = 1  # the last bag's mean divides by them too
    TAKEN = 2  # they belong to the last bag


class BagMode(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2


@dataclass(frozen=True)
class Bags(Operation):
    """Reduces the rows of each bag of indices to one. The table is float, or row-wise."""

    table: EmbeddingTable
    indices: Value
    offsets: Value  # where each bag starts in the indices
    weights: Value | None
    mapping: Value | None  # from an index to a row, or to -1 for a pruned one
    mode: BagMode
    padding_index: int  # or -1
    tail: Tail = Tail.IGNORED


def check_indices(*tensors: Value | None) -> None:
    if any(tensor and tensor.dtype not in (torch.int32, torch.int64) for tensor in tensors):
        raise Unsupported("indices and offsets must be int32 or int64")


def look_up(graph: Graph, table: EmbeddingTable, indices: Value, dtype: torch.dtype) -> Value:
    check_indices(indices)
    result = empty_rows([*indices.shape, table.columns], dtype)
    return graph.compute(Lookup(table, indices, graph.origin.name), result)
