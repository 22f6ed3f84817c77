"""Undoes the copy that repeats keys and values for grouped-query attention."""

from dataclasses import replace

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import reshaped, same_places, select
from vkq.backend.operations.attention import Attention
from vkq.backend.operations.pointwise import Pointwise


def share_key_heads(flow: Dataflow) -> None:
    """Lets several query heads read one head of the keys and values.

        k2 = copy(k[:, :, None].expand(b, h, r, s, d)).view(b, h * r, s, d)
        v2 = the same of v                          ->      y = Attention(q, k, v)
        y  = Attention(q, k2, v2)

    Runs before elementwise fusion, which would merge the copy with what computes k.
    """
    for task, attention in flow.each(Attention):
        key, value = _before_repeat(flow, attention.key), _before_repeat(flow, attention.value)
        if key and value and key.shape[1] == value.shape[1]:
            flow.replace(task, replace(attention, key=key, value=value))


def _before_repeat(flow: Dataflow, heads: Value) -> Value | None:
    found = flow.producer(heads, Pointwise)
    if found is None:
        return None
    copy, source = found[0].result, found[1].term
    if not isinstance(source, Value) or source.rank != 5 or source.format != heads.format:
        return None
    batch, head_count, repeats, tokens, width = source.shape
    is_repeated = source.strides[2] == 0
    merged = reshaped(copy, [batch, head_count * repeats, tokens, width])
    if not is_repeated or merged is None or not same_places(merged, heads):
        return None
    return select(source, 2, 0)
