"""Gives a decoder's attention a shorter way for calls with one token."""

from dataclasses import replace

from vkq.backend.codegen.binding import is_large
from vkq.backend.fusion.cache_writes import match_appending
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import at_most, equal, is_multiple
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import narrow, permute, reshaped, same_places
from vkq.backend.operations.attention import Attention, TokenAttention
from vkq.backend.operations.normalize import Norm, Normalize

_TOKENS_FIRST = [0, 2, 1, 3]
_MAX_TOKEN_ELEMENTS = 1 << 18  # each split of the keys takes as many, and all must fit a binding


def shorten_single_tokens(flow: Dataflow) -> None:
    """Adds a task for calls with one token, and keeps the usual ones for all other calls.

        q       = rotate(norm(q))
        keys[p] = rotate(norm(k))
        vals[p] = v                         ->      codes = TokenAttention(q, k, v, p, ...)
        y       = Attention(q, keys, vals)
        codes   = quantize(y)

    The norms and the rotations may be absent, and so may either the writes or the quantization.
    Runs last, when it is known that the caches are written in place. No other pass knows of tasks
    that run only for some calls.
    """
    for task, attention in flow.each(Attention):
        is_one_token = equal(attention.query.shape[2], 1)
        if is_one_token == 0 or not _fits_bindings(attention):
            continue
        token = TokenAttention(attention)
        replaced = [task]
        if found := match_appending(flow, task, attention):
            token = TokenAttention(replace(attention, query=found.query), found.append)
            replaced = found.tasks + replaced
        if quantizer := _match_quantization(flow, task):
            token = replace(token, quantization=quantizer[1].quantization)
            replaced.append(quantizer[0])
        if len(replaced) > 1:
            token = replace(token, attention=_for_first_token(token.attention))
            flow.add_alternative(replaced, token, is_one_token)


def _fits_bindings(attention: Attention) -> bool:
    batch, heads = attention.query.shape[:2]
    is_small = at_most(batch * heads * attention.value.shape[3], _MAX_TOKEN_ELEMENTS) == 1
    return is_small and not any(is_large(each) for each in attention.operands)


def _for_first_token(attention: Attention) -> Attention:
    mask = attention.mask and narrow(attention.mask, 2, 0, 1)
    return replace(attention, query=narrow(attention.query, 2, 0, 1), mask=mask)


def _match_quantization(flow: Dataflow, task: Task) -> tuple[Task, Normalize] | None:
    """The only reader, if it quantizes each token's heads together and does nothing else."""
    reader = flow.only_reader(task.result)
    if reader is None or not isinstance(normalize := reader.operation, Normalize):
        return None
    batch, heads, tokens, width = task.result.shape
    rows = reshaped(permute(task.result, _TOKENS_FIRST), [batch * tokens, heads * width])
    term = normalize.term
    reads_rows = rows is not None and isinstance(term, Value) and same_places(term, rows)
    plain = Normalize(term, Norm.NONE, quantization=normalize.quantization, writes_floats=False)
    return (
        (reader, normalize) if reads_rows and is_multiple(width, 4) and normalize == plain else None
    )
