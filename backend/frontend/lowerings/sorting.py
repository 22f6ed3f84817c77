"""Sorting and searching. Any dtype first becomes int32 keys that have the same order."""

from math import isqrt

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary, divide, remainder
from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.formulas import Operand, promote, term_of
from vkq.backend.frontend.lowerings.indexing import gather
from vkq.backend.frontend.lowerings.reductions import reduce
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import INT32_MAX
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import Shape, Size, at_most, power_of_two_at_most, product, upper_bound
from vkq.backend.ir.terms import Literal, call
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import move, split, unsqueeze
from vkq.backend.operations.layouts import padded_to, reshape
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.reduce import Reduction
from vkq.backend.operations.sorting import Search, Sort

_LONGEST_SORTED_WHOLE = 8192  # for its first few keys; a longer row is sifted first
_SHORTEST_CHUNK = 4


def _keys_of(
    graph: Graph, x: Operand, shape: Shape, dtype: torch.dtype, descending: bool = False
) -> Value:
    """As in eager, -0 equals 0, and NaN is greater than infinity."""
    key = term_of(graph, x, shape, dtype)
    if dtype.is_floating_point:
        size = call("and", key, INT32_MAX)  # a positive float's bits rise with it
        signed = call("where", call("int_lt", key, 0), call("int_sub", 0, size), size)
        key = call("where", call("isnan", key), INT32_MAX, signed)
    key = call("xor", key, -1) if descending else key
    return graph.compute(Pointwise(key), empty(shape, torch.int32))


def sorted_positions(graph: Graph, keys: Value, count: Size) -> Value:
    """From [rows, length] to the positions of each row's `count` least keys, in their order."""
    length = keys.shape[1]
    if isinstance(length, int) and length > _LONGEST_SORTED_WHOLE:
        chunk = power_of_two_at_most(isqrt(length // max(upper_bound(count), 1)))
        if chunk >= _SHORTEST_CHUNK:
            return _sifted(graph, keys, count, chunk)
    return graph.compute(Sort(keys), empty([keys.shape[0], count], torch.int64))


def _sifted(graph: Graph, keys: Value, count: Size, chunk: int) -> Value:
    """The k least keys lie in the k chunks with the least minima, so only those are sorted."""
    rows, chunk_count = keys.shape[0], -(-upper_bound(keys.shape[1]) // chunk)
    shape = [rows, chunk_count * chunk]
    filled = Pointwise(padded_to(keys, [0, 0], shape, Literal(INT32_MAX)))
    chunks = split(graph.compute(filled, empty(shape, torch.int32)), 1, chunk_count, chunk)

    best = sorted_positions(graph, reduce(graph, Reduction.MINIMUM, chunks, 2, False), count)
    best = gather(graph, best, 1, sorted_positions(graph, best, count))  # so that ties keep order
    candidates = reshape(
        graph, gather(graph, chunks, 1, unsqueeze(best, 2, chunk)), [rows, count * chunk]
    )
    found = graph.compute(Sort(candidates), empty([rows, count], torch.int64))

    its_chunk = gather(graph, best, 1, divide(graph, found, chunk, "floor"))
    return binary("add", graph, remainder("floor", graph, found, chunk), its_chunk, alpha=chunk)


def _first_in_order(
    graph: Graph, x: Value, count: Size | None, dimension: int, descending: bool
) -> tuple[Value, Value]:
    """Values and positions. With no count, all of them."""
    if x.rank == 0:
        values, positions = _first_in_order(graph, unsqueeze(x, 0), 1, 0, descending)
        return reshape(graph, values, []), reshape(graph, positions, [])
    last = move(x, dimension, -1)
    *outer, length = last.shape
    count = length if count is None else count
    graph.require(at_most(count, length), "{} elements cannot be taken from {}", count, length)
    keys = _keys_of(graph, last, last.shape, x.dtype, descending)
    positions = sorted_positions(graph, reshape(graph, keys, [product(outer), length]), count)
    positions = move(reshape(graph, positions, [*outer, count]), -1, dimension)
    return gather(graph, x, dimension, positions), positions


@lowers("aten.sort")
def sort(graph: Graph, x: Value, dimension: int, descending: bool) -> tuple[Value, Value]:
    return _first_in_order(graph, x, None, dimension, descending)


@lowers("aten.sort.stable")
def stable_sort(
    graph: Graph, x: Value, _stable: bool | None, dimension: int, descending: bool
) -> tuple[Value, Value]:
    return sort(graph, x, dimension, descending)


@lowers("aten.topk")
def topk(
    graph: Graph, x: Value, count: Size, dimension: int, largest: bool, _sorted: bool
) -> tuple[Value, Value]:
    return _first_in_order(graph, x, count, dimension, descending=largest)


@lowers("aten.searchsorted.Tensor", "aten.searchsorted.Scalar")
def search_sorted(
    graph: Graph,
    boundaries: Value,
    x: Operand,
    gives_int32: bool,
    right: bool,
    side: str | None,
    sorter: Value | None,
) -> Value:
    boundaries = gather(graph, boundaries, -1, sorter) if sorter else boundaries
    dtype, shape = promote(boundaries, x), x.shape if isinstance(x, Value) else ()
    *outer, count = boundaries.shape
    if isinstance(x, Value) and outer:
        shape = broadcast_to(graph, x, [*outer, shape[-1]]).shape
    rows = [product(outer), product(shape[len(outer) :])]
    search = Search(
        reshape(graph, _keys_of(graph, boundaries, boundaries.shape, dtype), [rows[0], count]),
        reshape(graph, _keys_of(graph, x, shape, dtype), rows),
        counts_equal=right or side == "right",
    )
    counts = reshape(graph, graph.compute(search, empty(rows, torch.int64)), shape)
    return cast(graph, counts, torch.int32) if gives_int32 else counts


@lowers("aten.bucketize.Tensor", "aten.bucketize.Scalar")
def bucketize(graph: Graph, x: Operand, boundaries: Value, gives_int32: bool, right: bool) -> Value:
    return search_sorted(graph, boundaries, x, gives_int32, right, None, None)
