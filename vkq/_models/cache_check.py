"""Refuses a decoder that gives other logits with a KV cache of fixed size than with none.

Some families ignore the cache that they are given, take all of it for filled, or count their
positions in a way that it misleads. Every route of export ends with `trace_and_check`.
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise, repeat, takewhile
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from vkq._models.adapters.decoder import Call, Conversation, Decoder, Trial
from vkq._models.caches.kv_cache import is_kv_cache
from vkq._models.sizes import turning_points
from vkq._models.unrounded import OwnState, Unrounded
from vkq._models.unsuited import UnsuitedModel, blaming

# How far a cache's rounding may move the logits from those of transformers' own call.
CACHE_ERRORS = {"fp32": 0.0, "fp16": 5e-3, "int8": 0.1}

_FIRST_CALLS = (3, 1, 2)  # the tokens in each: a prompt, a single token, and a prompt's next piece
_LAST_CALLS = (3, 1)
_TOLERANCES = {torch.float32: 5e-4, torch.float16: 2e-2, torch.bfloat16: 0.1}
# torchao's tensor subclasses round their inputs where `Unrounded` cannot see it.
_ROUNDING_TOLERANCE = 0.1
# Keys and values are projections of normalized rows, so a few tokens show their order of magnitude.
# This leaves other tokens 32 times as much before a call fails.
_LARGEST_FOR_FP16 = 2048


def trace_and_check(decoder: Decoder) -> dict[str, ExportedProgram]:
    """Returns the decoder's programs, by the names of their methods."""
    with blaming(decoder.model):
        programs = decoder.trace()
    _check_programs(decoder, programs)
    return programs


@torch.no_grad()
def _check_programs(decoder: Decoder, programs: Mapping[str, ExportedProgram]) -> None:
    """Runs the traced programs in pieces, beside the model with no cache.

    The conversation goes on past each position where the model changes its ways, such as the end
    of a sliding window and of the ring that holds it.
    """
    state, ring = OwnState(decoder, decoder.model.dtype), decoder.caches.ring
    points = [*turning_points(decoder.model), *([ring.length] if ring else [])]
    furthest = max((each for each in points if each < decoder.context), default=0)
    end = min(furthest + sum(_LAST_CALLS), decoder.context)
    _check(decoder, lambda name, *inputs: state.call(programs[name], *inputs), end)


@torch.no_grad()
def rehearse(decoder: Decoder) -> None:
    """Tries the first calls before the decoder is traced, so that a refusal comes early.

    The decoder's cache must have the model's dtype. Afterwards it holds those calls' tokens.
    """
    methods = decoder.methods()
    _check(decoder, lambda name, *inputs: methods[name](*inputs), end=0)


def narrowest_float_cache(decoder: Decoder) -> str:
    """Returns the narrowest float cache with room for values like those that it holds."""
    for name, buffer in decoder.named_buffers():
        if is_kv_cache(name) and buffer.abs().max() > _LARGEST_FOR_FP16:
            return "fp32"
    return "fp16"


def _check(decoder: Decoder, call: Call, end: int) -> None:
    model = decoder.model
    has_subclasses = any(map(is_traceable_wrapper_subclass, model.parameters()))
    tolerance = _ROUNDING_TOLERANCE if has_subclasses else _TOLERANCES[model.dtype]
    with Unrounded(model.dtype), blaming(model):
        trials = [*_text_trials(decoder, call, end), *decoder.other_trials(call)]
    for where, actual, expected in trials:
        error, size = (actual.float() - expected.float()).norm(), expected.float().norm()
        if not error <= tolerance * size:
            advice = ", perhaps since it is in training mode: call .eval()" * model.training
            cause = f"{where}, its logits then differ from its own by {error / size:.2%}{advice}"
            raise UnsuitedModel(model, cause)


def _text_trials(decoder: Decoder, call: Call, end: int) -> Iterator[Trial]:
    """Feeds random tokens. It compares the first calls, and the last ones before position `end`."""
    model, start = decoder.model, min(sum(_FIRST_CALLS), decoder.context)
    vocabulary = model.config.get_text_config(decoder=True).vocab_size
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(vocabulary, (1, max(start, end)), generator=generator)
    conversation = decoder.begin(call)
    yield from _compared(model, conversation, tokens, _calls(0, start, _FIRST_CALLS))
    if end > start:
        last_start = max(end - sum(_LAST_CALLS), start)
        for positions in _calls(start, last_start, repeat(decoder.max_tokens)):
            conversation.decode(tokens[:, positions], positions)
        yield from _compared(model, conversation, tokens, _calls(last_start, end, _LAST_CALLS))


def _calls(start: int, end: int, lengths: Iterable[int]) -> list[Tensor]:
    """Returns the positions of each call, with these lengths as far as they fit."""
    starts = [*takewhile(lambda each: each < end, accumulate(lengths, initial=start)), end]
    return [torch.arange(*each) for each in pairwise(starts)]


def _compared(
    model: Any, conversation: Conversation, tokens: Tensor, calls: list[Tensor]
) -> Iterator[Trial]:
    first, end = int(calls[0][0]), int(calls[-1][-1]) + 1
    inputs = conversation.own_inputs(tokens[:, :end])
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        inputs["logits_to_keep"] = end - first  # those of a long text would take gigabytes
    outputs = model(**inputs, use_cache=False)
    expected = (outputs.logits if "logits" in outputs else outputs.last_hidden_state)[0]
    for positions in calls:
        actual = conversation.decode(tokens[:, positions], positions)[0]
        kept = positions[-len(actual) :]  # a decoder may give only its last token's logits
        yield Trial(f"at position {int(positions[-1])}", actual, expected[kept - end])
