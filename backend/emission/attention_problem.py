"""Puts attention's operands into the layout that its kernels read."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import pieces, unused_view
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import Size, product
from vkq.backend.ir.terms import coordinate
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import expand, split, unbroadcast, unsqueeze
from vkq.backend.operations.attention import Attention, MaskRanges
from vkq.backend.operations.layouts import in_quads, reshape


@dataclass(frozen=True)
class AttentionProblem:
    operation: Attention
    queries_per_key_head: Size
    # For each piece that fits the bindings, views that start [batch, key heads, group, tokens]:
    # query, key, value, mask, ranges, target, and tokens, which numbers them.
    parts: list[dict[str, Value]]


@prepares(Attention)
def _prepare(emitter: Emitter, attention: Attention, result: Value) -> Iterator[AttentionProblem]:
    query = in_quads(emitter, attention.query, 4, FLOAT32)
    key, value = in_quads(emitter, attention.key, 4), in_quads(emitter, attention.value)
    batch, heads, tokens, _ = query.shape
    key_heads, keys = key.shape[1:3]
    group = heads // key_heads
    mask, ranges = unused_view([batch, heads, tokens, keys]), unused_view([batch, heads, tokens, 2])
    if attention.mask:
        mask, ranges = attention.mask, expand(_shown_keys(emitter, attention.mask), ranges.shape)

    # With the same first four dimensions, all views can be cut into pieces alike.
    by_query = {"query": query, "mask": mask, "ranges": ranges, "target": result}
    views = {name: split(view, 1, key_heads, group) for name, view in by_query.items()}
    for name, view in [("key", key), ("value", value)]:
        views[name] = unsqueeze(unsqueeze(view, 2), 3, tokens)
    views["tokens"] = coordinate([batch, key_heads, group, tokens], 3)
    yield AttentionProblem(attention, tokens * group, list(pieces(views, [0, 1, 3])))


def _shown_keys(emitter: Emitter, mask: Value) -> Value:
    """Layers that share a mask share this too. It lets them skip the unused part of a cache."""
    distinct, keys = unbroadcast(mask).shape[:3], mask.shape[3]
    rows = reshape(emitter, mask.view([*distinct, keys], mask.strides), [product(distinct), keys])
    ranges = emitter.compute(MaskRanges(rows), empty([product(distinct), 2], torch.int32))
    return reshape(emitter, ranges, [*distinct, 2])
