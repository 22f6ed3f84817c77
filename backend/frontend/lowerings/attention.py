"""Attention, and the KV cache operators of ExecuTorch's LLM exporter and of vkq's."""

from collections.abc import Sequence
from typing import Any

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.indexing import places_in, scatter, scatter_into
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, at_most, clamp, equal, is_multiple, product, upper_bound
from vkq.backend.ir.terms import call
from vkq.backend.ir.values import Value, empty, empty_rows
from vkq.backend.ir.views import expand, memory_order, narrow, permute, unsqueeze
from vkq.backend.operations.attention import MAX_VALUE_WIDTH, Attention
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.packed_rows import TAIL_BYTES, PackRows, UnpackRows
from vkq.backend.operations.pointwise import Pointwise

_SWAP = [0, 2, 1, 3]  # heads and tokens


def _attend(
    graph: Graph,
    tensors: Sequence[Value],
    mask: Value | None,
    horizon: Size | None,
    dropout: float,
    scale: float | None,
    key_count: Size | None = None,
) -> Value:
    query, key, value = tensors
    batch, heads, tokens, width = query.shape
    if dropout != 0 or not isinstance(width, int) or upper_bound(value.shape[3]) > MAX_VALUE_WIDTH:
        raise Unsupported(f"attention takes no dropout, and static widths up to {MAX_VALUE_WIDTH}")
    key_heads = key.shape[1]
    graph.require(
        equal(heads % key_heads, 0), "{} heads cannot share {} key heads", heads, key_heads
    )
    key = broadcast_to(graph, key, [batch, *key.shape[1:3], width])
    value = broadcast_to(graph, value, [*key.shape[:3], value.shape[3]])
    mask = mask and broadcast_to(graph, mask, [batch, heads, tokens, key.shape[2]])
    operation = Attention(
        query, key, value, mask, horizon, width**-0.5 if scale is None else float(scale), key_count
    )
    # Tokens before heads, as the projection after it wants them.
    result = empty_rows([batch, tokens, heads, value.shape[3]], query.dtype, FLOAT32)
    return graph.compute(operation, permute(result, _SWAP))


@lowers("aten.scaled_dot_product_attention", keep_whole=True)
def attention(
    graph: Graph,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    *_: object,
) -> Value:
    outer = query.shape[:-3]

    def in_four(x: Value) -> Value:
        if x.rank <= 4 and query.rank <= 4:
            return expand(x, [*[1] * (4 - x.rank), *x.shape])
        inner = [*[1] * 3, *x.shape][-3:]
        return reshape(graph, broadcast_to(graph, x, [*outer, *inner]), [product(outer), *inner])

    if max(key.rank, value.rank) > query.rank:
        raise Unsupported("the query must have as many dimensions as the keys and values")
    tensors = [in_four(each) for each in (query, key, value)]
    result = _attend(
        graph, tensors, mask and in_four(mask), 1 if is_causal else None, dropout, scale
    )
    return reshape(graph, result, [*query.shape[:-1], value.shape[-1]])


def _check_room(graph: Graph, start: Size, count: Size, cache: Value) -> None:
    fits = at_most(0, start) * at_most(start + count, cache.shape[1])
    graph.require(
        fits, "{} tokens at position {} do not fit in a cache of {}", count, start, cache.shape[1]
    )


@lowers("llama.custom_sdpa")
def custom_sdpa(
    graph: Graph,
    query: Value,
    key: Value,
    value: Value,
    start: Size,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
) -> Value:
    """Tensors are [batch, tokens, heads, width]."""
    if mask is None:
        _check_room(graph, start, query.shape[1], key)
    tensors = [permute(each, _SWAP) for each in (query, key, value)]
    # Without a mask, only the keys up to the last query count.
    count = None if mask else start + query.shape[1]
    return permute(
        _attend(graph, tensors, mask, start + 1 if is_causal else None, dropout, scale, count),
        _SWAP,
    )


@lowers("llama.update_cache")
def update_cache(graph: Graph, new: Value, cache: Value, start: Size) -> tuple[None, Value]:
    """A mutating operator's lowering returns its result, and then what it has changed."""
    _check_room(graph, start, new.shape[1], cache)
    return None, scatter_into(graph, cache, narrow(places_in(cache), 1, start, new.shape[1]), new)


@lowers("llama.update_cache_with_indices")
def update_cache_with_indices(
    graph: Graph, new: Value, cache: Value, _start: Size, indices: Value
) -> tuple[None, Value]:
    """The indices are [batch, tokens]."""
    positions = broadcast_to(graph, unsqueeze(unsqueeze(indices, 2), 3), new.shape)
    return None, scatter(graph, cache, 1, positions, new)


@lowers("llama.custom_quantized_sdpa")
def custom_quantized_sdpa(
    graph: Graph,
    query: Value,
    key: Value,
    value: Value,
    start: Size,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    *rest: Any,
) -> Value:
    """The rest are a zero point and a scale for each row of each tensor, and a flag."""
    *qparams, has_heads_first = rest
    if None in qparams:
        raise Unsupported("the query, the keys and the values each need scales and zero points")
    order = _SWAP if has_heads_first else range(4)
    tokens, places = (permute(each, order).shape[1] for each in (query, key))
    if mask is None:
        _check_room(graph, start, tokens, permute(key, order))
    # Only what will be attended to is decoded, so a call's time follows the tokens in the cache.
    keys = places if mask else clamp(start + tokens, 0, places)

    def decoded(count: Size, *tensors: Value) -> Value:
        codes, zeros, scales = (narrow(permute(each, order), 1, 0, count) for each in tensors)
        steps = call("sub", *(call("to_float", expand(x, codes.shape)) for x in (codes, zeros)))
        term = call("mul", steps, expand(scales, codes.shape))
        return graph.compute(Pointwise(term), empty(codes.shape, torch.float32))

    tensors = [
        permute(decoded(count, codes, *qparams[2 * i : 2 * i + 2]), _SWAP)
        for i, (count, codes) in enumerate([(tokens, query), (keys, key), (keys, value)])
    ]
    result = _attend(graph, tensors, mask, start + 1 if is_causal else None, dropout, scale)
    return result if has_heads_first else permute(result, _SWAP)


@lowers("llama.sdpa_with_kv_cache")
def sdpa_with_kv_cache(
    graph: Graph,
    query: Value,
    key: Value,
    value: Value,
    key_cache: Value,
    value_cache: Value,
    start: Size,
    _length: Size,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Value, Value, Value]:
    keys, values = (
        update_cache(graph, key, key_cache, start)[1],
        update_cache(graph, value, value_cache, start)[1],
    )
    return (
        custom_sdpa(graph, query, keys, values, start, mask, dropout, is_causal, scale),
        keys,
        values,
    )


def _check_row_width(width: Size) -> None:
    if not isinstance(width, int) or width <= 0 or not is_multiple(width, 4):
        raise Unsupported("packed rows hold a static multiple of 4 elements")


@lowers("vkq.pack_rows")
def pack_rows(graph: Graph, x: Value) -> Value:
    _check_row_width(x.shape[-1])
    last = x.rank - 1
    order = [*(d for d in memory_order(x) if d != last), last]
    result = empty([*x.shape[:-1], x.shape[-1] + TAIL_BYTES], torch.uint8, order)
    return graph.compute(PackRows(x), result)


@lowers("vkq.unpack_rows")
def unpack_rows(graph: Graph, rows: Value) -> Value:
    width = rows.shape[-1] - TAIL_BYTES
    _check_row_width(width)
    return graph.compute(UnpackRows(rows), empty([*rows.shape[:-1], width], torch.float32))
