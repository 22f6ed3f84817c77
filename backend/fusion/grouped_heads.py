"""Undoes the copy that repeats keys and values for grouped heads."""

from dataclasses import replace

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import reshaped, same_places, select
from vkq.backend.operations.attention import Attention
from vkq.backend.operations.pointwise import Pointwise


def _unrepeated(flow: Dataflow, heads: Value) -> Value | None:
    found = flow.producer(heads, Pointwise)
    if found is None or not isinstance(source := found[1].term, Value) or source.rank != 5:
        return None
    copied = reshaped(found[0].result, heads.shape)
    repeats = source.strides[2] == 0 and (source.shape[0], *source.shape[3:]) == (
        heads.shape[0],
        *heads.shape[2:],
    )
    exact = copied is not None and same_places(copied, heads) and source.format == heads.format
    return select(source, 2, 0) if repeats and exact else None


def share_key_heads(flow: Dataflow) -> None:
    for task, attention in flow.each(Attention):
        key, value = _unrepeated(flow, attention.key), _unrepeated(flow, attention.value)
        if key and value and key.shape[1] == value.shape[1]:
            flow.replace(task, replace(attention, key=key, value=value))
