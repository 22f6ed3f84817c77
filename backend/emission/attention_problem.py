"""Puts attention's operands into the layout that its kernels read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from vkq.backend.codegen.binding import UNUSED, pieces, unused_view
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.formats import FLOAT32, HALF
from vkq.backend.ir.sizes import Size, product
from vkq.backend.ir.terms import Term, coordinate
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import expand, split, unbroadcast, unsqueeze
from vkq.backend.operations.assembly import Index, checked_index
from vkq.backend.operations.attention import (
    CACHE_OVERFLOW,
    Append,
    AppendPositions,
    Attention,
    MaskRanges,
    TokenAttention,
)
from vkq.backend.operations.layouts import in_quads, reshape
from vkq.backend.operations.packed_rows import with_tails
from vkq.backend.operations.pointwise import Pointwise


@dataclass(frozen=True)
class AttentionProblem:
    operation: Attention
    results: tuple[Value, ...]
    # For each piece that fits the bindings, views that start [batch, key heads, group, tokens]:
    # query, key, value, mask, ranges, target, and tokens, which numbers them.
    parts: list[dict[str, Value]]
    token: TokenAttention | None = None
    appending: Arguments | None = None  # for append.glsl
    overflow_fault: int = 0  # for a new key or value that its cache cannot hold


@prepares(Attention)
def _prepare(emitter: Emitter, attention: Attention, result: Value) -> Iterator[AttentionProblem]:
    views = _views(emitter, attention, result)
    yield AttentionProblem(attention, (result,), list(pieces(views, [0, 1, 3])))


@prepares(TokenAttention)
def _prepare_token(
    emitter: Emitter, token: TokenAttention, *results: Value
) -> Iterator[AttentionProblem]:
    attention, appending, overflow_fault = token.attention, None, 0
    if append := token.append:
        # A kernel has only eight bindings.
        query, key, value = emitter.in_one_storage([attention.query, append.key, append.value])
        attention = replace(attention, query=query)
        append = replace(append, key=key, value=value)
        appending = _append_arguments(emitter, append, places=attention.key.shape[2])
        if append.checks_range:
            overflow_fault = emitter.plan.add_fault(CACHE_OVERFLOW, is_fatal=True)
    views = _views(emitter, attention, unused_view(attention.query.shape))
    yield AttentionProblem(attention, results, [views], token, appending, overflow_fault)


def _views(emitter: Emitter, attention: Attention, result: Value) -> dict[str, Value]:
    query = in_quads(
        emitter, attention.query, 4, HALF if attention.query.format == HALF else FLOAT32
    )
    key, value = (
        in_quads(emitter, with_tails(attention.key), 4),
        in_quads(emitter, with_tails(attention.value)),
    )
    batch, heads, tokens, _ = query.shape
    key_heads, keys = key.shape[1:3]
    group = heads // key_heads
    mask, ranges = unused_view([batch, heads, tokens, keys]), unused_view([batch, heads, tokens, 2])
    if attention.mask:
        mask, ranges = (
            attention.mask,
            expand(_shown_keys(emitter, attention, attention.mask), ranges.shape),
        )

    # With the same first four dimensions, all views can be cut into pieces alike.
    by_query = {"query": query, "mask": mask, "ranges": ranges, "target": result}
    views = {name: split(view, 1, key_heads, group) for name, view in by_query.items()}
    for name, view in [("key", key), ("value", value)]:
        views[name] = unsqueeze(unsqueeze(view, 2), 3, tokens)
    views["tokens"] = coordinate([batch, key_heads, group, tokens], 3)
    return views


def _shown_keys(emitter: Emitter, attention: Attention, mask: Value) -> Value:
    """Layers that share a mask share this too. It lets them skip the unused part of a cache."""
    distinct, keys = unbroadcast(mask).shape[:3], mask.shape[3]
    rows = reshape(emitter, mask.view([*distinct, keys], mask.strides), [product(distinct), keys])
    operation = MaskRanges(rows, _hiding_gap(attention, mask))
    ranges = emitter.compute(operation, empty([product(distinct), 2], torch.int32))
    return reshape(emitter, ranges, [*distinct, 2])


def _hiding_gap(attention: Attention, mask: Value) -> float:
    """Returns a difference between two biases that no scores make up for."""
    if attention.horizon is not None or attention.key_count is not None:
        return math.inf  # a row's largest bias may belong to a key that its query cannot see
    # fp16 hides a key with its lowest number, -65,504. At 1e8, fp32 has no digit for a score.
    return 6e4 if mask.dtype == torch.half else 1e8


def _append_arguments(emitter: Emitter, append: Append, places: Size) -> Arguments:
    """The layers of a decoder have the same angles and positions, so these are gathered once."""
    positions = _checked_positions(emitter, append.position, append.key.shape[0])
    angles = [emitter.compute(Pointwise(v), empty(v.shape, torch.float32)) for v in append.rotation]
    positions, *angles = emitter.in_one_storage([positions, *angles])
    return {
        "ROTATES": bool(angles),
        "NORMALIZES": append.norm_weights is not None,
        "angles": positions,
        "angles_offsets": [each.offset for each in angles],
        "positions_offset": positions.offset,
        "cache_length": places,
        "norm_weights": append.norm_weights or UNUSED,
        "norm_eps": append.norm_eps,
        "new_key_view": [*append.key.strides[:2], 0, append.key.offset],
        "new_value_view": [*append.value.strides[:2], 0, append.value.offset],
    }


def _checked_positions(emitter: Emitter, position: Index | Size, batch: Size) -> Value:
    term: Term
    if isinstance(position, Index):
        for_every_layer = "the position in the KV cache"
        inside = checked_index(position.positions, position.limit, position.wraps, for_every_layer)
        term = emitter.compute(Pointwise(inside), empty([batch], torch.int32))
    else:
        term = coordinate([batch], 0, position, step=0)
    return emitter.compute(AppendPositions(term), empty([batch], torch.int32))
