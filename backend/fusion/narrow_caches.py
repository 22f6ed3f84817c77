"""Lets attention read a KV cache of fp16 or int8 as it is stored."""

from dataclasses import replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import HALF, Format, format_of
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import Term
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import dimension_order, permute, see_through
from vkq.backend.operations.assembly import Scatter
from vkq.backend.operations.attention import Attention, before_half_check, with_half_check
from vkq.backend.operations.packed_rows import UnpackRows, without_tails
from vkq.backend.operations.pointwise import Pointwise


def read_narrow_caches(flow: Dataflow) -> None:
    """Spares the floats of a whole int8 cache, and the rounding in software of an fp16 one.

        keys = UnpackRows(cache)
        y    = Attention(q, keys, ...)      ->      y = Attention(q, cache, ...)

        cache[p] = half(within_half(k))     ->      cache[p] = within_half(k), stored as HALF

    Runs after share_key_heads, which finds the caches behind their copies, and before elementwise
    fusion, which would merge the check with what computes k.
    """
    for task, attention in flow.each(Attention):
        key, value = _codes_behind(flow, attention.key), _codes_behind(flow, attention.value)
        if key or value:
            changes = {"key": key or attention.key, "value": value or attention.value}
            flow.replace(task, replace(attention, **changes))  # type: ignore[arg-type]
    for task, scatter in flow.each(Scatter):
        is_half_cache = is_kv_cache(flow, task, scatter, format_of(torch.half))
        if is_half_cache and (source := _before_narrowing(flow, scatter.term)):
            scatter.base.storage.change_format(HALF)
            task.result.storage.change_format(HALF)
            flow.replace(task, replace(scatter, term=with_half_check(source)))


def is_kv_cache(flow: Dataflow, task: Task, scatter: Scatter, stored: Format) -> bool:
    """A state of that format that only this scatter changes, and only attention reads."""
    base, result = scatter.base, task.result
    is_state = any(
        state.value.storage is base.storage
        and state.updated is not None
        and state.updated.storage is result.storage
        for state in flow.graph.states
    )
    is_output = any(
        isinstance(port.value, Value) and port.value.storage is result.storage
        for port in flow.graph.outputs
    )
    readers = [each.operation for each in flow.readers(result)]
    return (
        is_state
        and not is_output
        and base.format == result.format == stored
        and flow.readers(base) == [task]
        and bool(readers)
        and all(isinstance(each, Attention) for each in readers)
    )


def _codes_behind(flow: Dataflow, heads: Value) -> Value | None:
    found = flow.producer(heads, UnpackRows)
    order = dimension_order(heads, found[0].result) if found else None
    if found is None or order is None or order[-1] != 3:
        return None
    rows = found[1].source
    return without_tails(permute(rows, order)) if rows.dim_order and rows.strides[3] == 1 else None


def _before_narrowing(flow: Dataflow, written: Term) -> Value | None:
    """x, if the term is a view of `half(within_half(x))`."""
    match _one_step_back(flow, written):
        case (rounded, Value() as checked):
            seen = _through(written, rounded, checked)
        case _:
            return None
    match _one_step_back(flow, seen):
        case (result, formula) if isinstance(x := before_half_check(formula), Value):
            return _through(seen, result, x)
    return None


def _one_step_back(flow: Dataflow, view: Term | None) -> tuple[Value, Term] | None:
    """The result that this is a view of, and its formula."""
    found = flow.producer(view, Pointwise) if isinstance(view, Value) else None
    return (found[0].result, found[1].term) if found else None


def _through(view: Term | None, result: Value, operand: Value) -> Value | None:
    seen = see_through(view, result, [operand]) if isinstance(view, Value) else None
    return seen[0] if seen else None
