"""Embedding tables and bags. docs/reference/layers.md has the layouts."""

from dataclasses import replace
from functools import partial

import torch

from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import Format, Kind
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, at_most, equal, maximum, product
from vkq.backend.ir.terms import coordinate
from vkq.backend.ir.values import Value, empty, empty_rows
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.lookup import (
    BagMode,
    Bags,
    EmbeddingTable,
    Layout,
    Scaling,
    Tail,
    check_indices,
    look_up,
)
from vkq.backend.operations.qparams import check_count, simplify
from vkq.backend.operations.range_search import RangeSearch


def _check_matrix(weight: Value) -> None:
    if weight.rank != 2:
        raise Unsupported("the table must have two dimensions")


@lowers("aten.embedding")
def embedding(graph: Graph, weight: Value, indices: Value, *_: object) -> Value:
    _check_matrix(weight)
    return look_up(graph, EmbeddingTable(weight, weight.shape[1]), indices, weight.dtype)


def _grouped_embedding(
    bits: int,
    graph: Graph,
    weight: Value,
    scales: Value,
    zero_points: Value | None,
    quant_min: int,
    quant_max: int,
    indices: Value,
    dtype: torch.dtype | None = None,
) -> Value:
    _check_matrix(weight)
    table = EmbeddingTable(weight, weight.shape[1] * (8 // bits))
    if bits < 8:
        bias = 1 << bits - 1
        if (quant_min, quant_max) != (-bias, bias - 1) or weight.dtype.itemsize != 1:
            raise Unsupported(
                f"a {bits}-bit table holds bytes, and its range is {-bias} to {bias - 1}"
            )
        layout = Layout.HIGH_NIBBLE_FIRST if bits == 4 else Layout.PLAIN
        table = replace(table, fields=Format(Kind.UNSIGNED, bits), layout=layout, code_bias=bias)
    group = table.columns // product(scales.shape[1:])
    blocks = Blocks.of_size(graph, (table.rows, table.columns), [1, group])
    check_count(graph, scales, blocks.count, "scale")
    check_count(graph, zero_points or 0, blocks.count, "zero point")
    scaling = Scaling(simplify(scales), simplify(zero_points or 0), (1, group))
    return look_up(graph, replace(table, scaling=scaling), indices, dtype or scales.dtype)


def _rowwise_table(weight: Value, bits: int) -> EmbeddingTable:
    _check_matrix(weight)
    columns = (weight.shape[1] - (8 if bits == 8 else 4)) * (8 // bits)
    if weight.dtype != torch.uint8 or at_most(0, columns) != 1:
        raise Unsupported("the table must be uint8 rows that end with a scale and an offset")
    return EmbeddingTable(weight, columns, Format(Kind.UNSIGNED, bits), Layout.ROWWISE)


def _bags(
    graph: Graph,
    table: EmbeddingTable,
    indices: Value,
    offsets: Value | None,
    weights: Value | None,
    include_last_offset: bool,
    mapping: Value | None = None,
    mode: str = "sum",
    padding_index: int = -1,
    tail: Tail = Tail.IGNORED,
) -> Value:
    check_indices(indices, offsets, mapping)
    if indices.rank == 2 and offsets is None:
        count: Size = indices.shape[0]
        offsets = coordinate([count], 0, step=indices.shape[1])
    elif indices.rank == 1 and offsets is not None and offsets.rank == 1:
        count = maximum(offsets.count - int(include_last_offset), 0)
    else:
        raise Unsupported("bags are 1-D indices with offsets, or 2-D indices without")
    if weights is not None:
        message = "there are {} per-sample weights for {} indices"
        graph.require(equal(weights.count, indices.count), message, weights.count, indices.count)
    operation = Bags(
        table, indices, offsets, weights, mapping, BagMode[mode.upper()], padding_index, tail
    )
    return graph.compute(operation, empty_rows([count, table.columns], torch.float32))


def _tail_in_eager(weight: Value, mode: BagMode, padding_index: int) -> Tail:
    """Only PyTorch's fast path reads the last offset, and only for its sums."""
    has_fast_path = weight.dtype != torch.float64 and mode is not BagMode.MAX and padding_index < 0
    return Tail.COUNTED if has_fast_path else Tail.TAKEN


@lowers("aten._embedding_bag", "aten._embedding_bag_forward_only")
def embedding_bag(
    graph: Graph,
    weight: Value,
    indices: Value,
    offsets: Value,
    _scale_grad: bool,
    mode: int,
    _sparse: bool,
    weights: Value | None,
    include_last_offset: bool,
    padding_index: int,
) -> tuple[Value | None, ...]:
    """The other results serve the gradient."""
    _check_matrix(weight)
    table, name = EmbeddingTable(weight, weight.shape[1]), BagMode(mode).name
    tail = (
        _tail_in_eager(weight, BagMode(mode), padding_index)
        if include_last_offset
        else Tail.IGNORED
    )
    bags = _bags(
        graph,
        table,
        indices,
        offsets,
        weights,
        include_last_offset,
        None,
        name,
        padding_index,
        tail,
    )
    return replace(bags, dtype=weight.dtype), None, None, None


def _rowwise_offsets(
    bits: int,
    graph: Graph,
    weight: Value,
    indices: Value,
    offsets: Value | None,
    _scale_grad: bool,
    _mode: int,  # PyTorch sums whatever the mode
    pruned: bool,
    weights: Value | None,
    mapping: Value | None,
    include_last_offset: bool,
) -> Value:
    # PyTorch takes a mapping of one element to mean that nothing is pruned.
    mapping = mapping if pruned and mapping and mapping.count != 1 else None
    table = _rowwise_table(weight, bits)
    return _bags(graph, table, indices, offsets, weights, include_last_offset, mapping)


for _name, _bits in [("byte", 8), ("4bit", 4), ("2bit", 2)]:
    _grouped = f"quantized_decomposed.embedding_{_name}"
    lowers(_grouped, f"{_grouped}.dtype")(partial(_grouped_embedding, _bits))
    lowers(f"quantized.embedding_bag_{_name}_rowwise_offsets")(partial(_rowwise_offsets, _bits))


@lowers("vkq.embedding_rowwise")
def embedding_rowwise(
    graph: Graph, weight: Value, indices: Value, bits: int, columns: int
) -> Value:
    table = replace(_rowwise_table(weight, bits), columns=columns)
    return look_up(graph, table, indices, torch.float32)


@lowers("vkq.embedding_bag_rowwise")
def embedding_bag_rowwise(
    graph: Graph,
    weight: Value,
    indices: Value,
    offsets: Value | None,
    weights: Value | None,
    bits: int,
    columns: int,
    mode: str,
    include_last_offset: bool,
    padding_index: int,
) -> Value:
    table = replace(_rowwise_table(weight, bits), columns=columns)
    return _bags(
        graph, table, indices, offsets, weights, include_last_offset, None, mode, padding_index
    )


@lowers("vkq.choose_qparams_optimized")
def choose_qparams_optimized(
    graph: Graph, x: Value, bins: int, ratio: float, bits: int
) -> tuple[Value, ...]:
    rows = reshape(graph, x, [product(x.shape[:-1]), x.shape[-1]])
    graph.require(maximum(at_most(1, x.shape[-1]), equal(rows.shape[0], 0)), "a row is empty")
    results = [empty(rows.shape[:1], torch.float32) for _ in range(2)]
    return graph.compute_all(RangeSearch(rows, bins, ratio, bits), *results)
