"""Finds what a decoder does to a token's query, key and value on their way to attention."""

from dataclasses import dataclass, replace

import torch

from vkq.backend.fusion.rotary import match_rotation, without_halves
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32, HALF
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import Size, at_most, exact_quotient, is_multiple
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import (
    dimension_order,
    has_aligned_rows,
    narrow,
    permute,
    same_layout,
    same_places,
    see_through,
    select,
)
from vkq.backend.operations.assembly import Index, Scatter
from vkq.backend.operations.attention import MAX_VALUE_WIDTH, Append, Attention, before_half_check
from vkq.backend.operations.normalize import Norm, Normalize
from vkq.backend.operations.packed_rows import CODES, PackRows, with_tails
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.target.limits import MAX_BINDING_BYTES

# The new query, key and value share one binding.
_MAX_NEW_BYTES = MAX_BINDING_BYTES // 4


@dataclass(frozen=True)
class Appending:
    query: Value  # before its norm and its rotation
    append: Append
    tasks: list[Task]  # whose work this does


@dataclass(frozen=True)
class _Heads:
    """A new query, key or value, as [batch, heads, tokens, width], and what is done to it."""

    source: Value
    tasks: tuple[Task, ...] = ()
    rotation: tuple[Value, ...] = ()  # the first token's cosines and sines, as [batch, width]
    checks_range: bool = False


def match_appending(flow: Dataflow, task: Task, attention: Attention) -> Appending | None:
    """If the attention's keys and values are caches into which its own tokens were just written."""
    key_write = _match_cache_write(flow, task, attention.key)
    value_write = _match_cache_write(flow, task, attention.value)
    if key_write is None or value_write is None or attention.key.storage is attention.value.storage:
        return None
    (key, position), (value, value_position) = key_write, value_write
    query = _match_rotated(flow, task, attention.query) if key.rotation else _Heads(attention.query)
    if query is None or value.rotation or not _is_same_position(position, value_position):
        return None
    if not all(map(same_places, query.rotation, key.rotation)):
        return None
    if key.checks_range != value.checks_range:
        return None

    norm_weights, norm_eps = None, 0.0
    query_norm, key_norm = _match_norm(flow, query), _match_norm(flow, key)
    if query_norm and key_norm and query_norm.eps == key_norm.eps:
        query, key, norm_eps = query_norm.heads, key_norm.heads, key_norm.eps
        norm_weights = constant(torch.cat([query_norm.weight, key_norm.weight]))
    if not all(_kernel_can_read(flow, each.source, query.source) for each in (query, key, value)):
        return None
    new_key, new_value = (narrow(each.source, 2, 0, 1) for each in (key, value))
    append = Append(
        new_key, new_value, position, key.rotation, norm_weights, norm_eps, value.checks_range
    )
    return Appending(query.source, append, [*query.tasks, *key.tasks, *value.tasks])


def _match_cache_write(
    flow: Dataflow, reader: Task, cache: Value
) -> tuple[_Heads, Index | Size] | None:
    """What is written in place into whole rows of the cache, and the first token's position."""
    found = flow.producer(cache, Scatter)
    if found is None or cache.storage not in flow.graph.aliases or flow.readers(cache) != [reader]:
        return None
    task, scatter = found
    cache = with_tails(cache)
    order = dimension_order(cache, task.result)
    index = scatter.index
    # The places, the index if there is one, what is written, and its angles if it is rotated.
    views: list[Value | None] = [scatter.places, *([index.positions] if index else [])]
    checked = before_half_check(scatter.term)
    checks_range = checked is not None
    written = scatter.term if checked is None else checked
    if rotation := match_rotation(written):
        views = [*(without_halves(each) for each in views if each), *rotation]
    else:
        views.append(written if isinstance(written, Value) else None)
    known = [each for each in views if each and each.rank == cache.rank]
    if order is None or len(known) < len(views):
        return None
    places, *known = (permute(each, order) for each in known)
    if index:
        index = replace(index, positions=known.pop(0))
    heads, position = _heads(known, task), _position_of(places, cache, index)
    if heads and cache.format == CODES:
        heads = _before_packing(flow, heads)
    if heads is None or position is None:
        return None
    return replace(heads, checks_range=checks_range), position


def _before_packing(flow: Dataflow, packed: _Heads) -> _Heads | None:
    found = flow.producer(packed.source, PackRows)
    if found is None or flow.only_reader(packed.source) not in packed.tasks:
        return None
    task, pack = found
    order = dimension_order(packed.source, task.result)
    if order is None:
        return None
    source = permute(pack.source, order)
    heads = _match_rotated(flow, task, source) or _Heads(source)
    return replace(heads, tasks=(*heads.tasks, task, *packed.tasks))


def _position_of(places: Value, cache: Value, index: Index | None) -> Index | Size | None:
    """None unless the places are all heads' whole rows at one position of each batch."""
    row_stride = cache.strides[2]
    first_row = replace(select(places, 2, 0), offset=cache.offset)
    if not (has_aligned_rows(cache) and is_multiple(cache.shape[3], 4)):
        return None
    if not same_layout(first_row, select(cache, 2, 0)):
        return None
    if index is None:
        return exact_quotient(places.offset - cache.offset, row_stride)
    by_batch = _for_each_batch(select(index.positions, 2, 0))
    whole = (index.stride, index.limit, places.offset) == (row_stride, cache.shape[2], cache.offset)
    if not whole or by_batch is None or by_batch.strides[1] != 0:
        return None
    return replace(index, positions=select(by_batch, 1, 0), stride=1)


def _is_same_position(one: Index | Size, other: Index | Size) -> bool:
    if isinstance(one, Index) and isinstance(other, Index):
        return same_places(one.positions, other.positions) and one.wraps == other.wraps
    return one == other


def _for_each_batch(view: Value) -> Value | None:
    """From [batch, heads, width] to [batch, width], if all heads have the same."""
    heads, stride = view.axes[1]
    return select(view, 1, 0) if heads == 1 or stride == 0 else None


def _heads(views: list[Value], task: Task) -> _Heads | None:
    """From a source, and its cosines and sines if it is rotated."""
    source, *angles = views
    rotation = tuple(filter(None, (_for_each_batch(select(each, 2, 0)) for each in angles)))
    if len(rotation) < len(angles) or (angles and not is_multiple(source.shape[3], 8)):
        return None
    return _Heads(source, (task,), rotation)


def _match_rotated(flow: Dataflow, reader: Task, heads: Value) -> _Heads | None:
    found = flow.producer(heads, Pointwise)
    if found is None or flow.only_reader(heads) is not reader:
        return None
    task, pointwise = found
    rotation, result = match_rotation(pointwise.term), without_halves(task.result)
    if rotation is None or result is None or result.shape[-1] != heads.shape[3]:
        return None
    seen = see_through(heads, result, rotation) if heads.strides[3] == 1 else None
    return _heads(seen, task) if seen else None


@dataclass(frozen=True)
class _HeadNorm:
    heads: _Heads  # before it
    weight: torch.Tensor
    eps: float


def _match_norm(flow: Dataflow, heads: _Heads) -> _HeadNorm | None:
    """An RMS norm of each head, before its rotation."""
    found = flow.producer(heads.source, Normalize)
    if found is None or not heads.rotation or flow.only_reader(heads.source) not in heads.tasks:
        return None
    task, norm = found
    weight, rows = norm.weight.known() if norm.weight else None, norm.term
    if weight is None or norm != Normalize(rows, Norm.RMS, norm.eps, norm.weight):
        return None
    width = heads.source.shape[3]
    starts = [heads.source.offset, *(stride for size, stride in heads.source.axes[:3] if size != 1)]
    are_rows = task.result.shape[1] == width and all(is_multiple(s, len(weight)) for s in starts)
    if not (are_rows and isinstance(rows, Value) and same_layout(rows, task.result)):
        return None
    before = replace(heads.source, storage=rows.storage)
    return _HeadNorm(_Heads(before, (task, *heads.tasks), heads.rotation), weight.float(), norm.eps)


def _kernel_can_read(flow: Dataflow, new: Value, query: Value) -> bool:
    """It must be a small temporary that nothing overwrites, laid out as the query is."""
    aliases = flow.graph.aliases
    is_temporary = flow.task_of(new) is not None
    is_shared = new.storage in aliases or any(host is new.storage for host, _ in aliases.values())
    width = new.shape[3]
    return (
        is_temporary
        and not is_shared
        and new.storage.capacity < _MAX_NEW_BYTES
        and new.format == query.format
        and new.format in (FLOAT32, HALF)
        and (new.shape[0], new.shape[2]) == (query.shape[0], query.shape[2])
        and has_aligned_rows(new)
        and is_multiple(width, 4)
        and at_most(width, MAX_VALUE_WIDTH) == 1
    )
