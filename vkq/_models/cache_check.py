"""Refuses a model that gives other logits with a KV cache of fixed size than with none.

Some families ignore the cache that they are given, take all of it for filled, or count their
positions in a way that it misleads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from vkq._models.adapters.decoder import Decoder
from vkq._models.adapters.encoder_decoder import TextDecoder

# How far a cache's rounding may move the logits from those of transformers' own call.
CACHE_ERRORS = {"fp32": 0.0, "fp16": 5e-3, "int8": 0.1}

_CALLS = (3, 1, 3, 1)  # the tokens in each
# Above what a quantized model's flipped activation codes can cause.
_WRONG_CACHE_ERROR = 0.1
# Keys and values are projections of normalized rows, so a few tokens show their order of magnitude.
# This leaves other tokens 32 times as much before fp16 saturates.
_LARGEST_FOR_FP16 = 2048


class UnsuitedModel(ValueError):
    def __init__(self, model: Any, cause: object) -> None:
        first_line = str(cause).strip().partition("\n")[0]
        name = type(model).__name__
        super().__init__(f"{name} does not run with a fixed KV cache ({first_line})")


@torch.no_grad()
def check_cache(model: Any, context: int, max_tokens: int, source: Tensor | None = None) -> Decoder:
    """Runs a few tokens through the cache in several calls, beside the model with no cache.

    Args:
        source: An example of the encoder's input, for an encoder-decoder.

    Returns:
        The decoder that was tried, with those tokens in its cache.
    """
    tokens, calls = _tokens_and_calls(model, context)
    with _blaming(model):
        if source is None:
            decoder, encoded = Decoder(model, context, max_tokens, None, "all"), []
            inputs = {"input_ids": tokens}
        else:
            decoder = TextDecoder(model, source, None, context, max_tokens, None, "all")
            encoded = [decoder.encoder()(source)]
            inputs = {model.main_input_name: source, "decoder_input_ids": tokens}
        pieces = [decoder(tokens[:, positions], *encoded, positions) for positions in calls]
    outputs = model(**inputs, use_cache=False)
    _compare(model, pieces, outputs.logits if "logits" in outputs else outputs.last_hidden_state)
    return decoder


def narrowest_float_cache(decoder: Decoder) -> str:
    """Returns the narrowest float cache with room for values like those that it holds."""
    for path, buffer in decoder.named_buffers():
        is_cache = path.rpartition(".")[2].startswith(("keys_", "values_"))
        if is_cache and buffer.abs().max() > _LARGEST_FOR_FP16:
            return "fp32"
    return "fp16"


def _tokens_and_calls(model: Any, context: int) -> tuple[Tensor, list[Tensor]]:
    """Returns random tokens, and the positions of each call that reads them."""
    lengths = _CALLS if sum(_CALLS) <= context else _CALLS[:2]
    vocabulary = model.config.get_text_config(decoder=True).vocab_size
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(vocabulary, (1, sum(lengths)), generator=generator)
    return tokens, list(torch.arange(sum(lengths)).split(lengths))


@contextmanager
def _blaming(model: Any) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, RuntimeError, TypeError) as error:
        raise UnsuitedModel(model, error) from error


def _compare(model: Any, pieces: list[Tensor], expected: Tensor) -> None:
    error = (torch.cat(pieces, 1).float() - expected.float()).norm()
    if error > _WRONG_CACHE_ERROR * expected.float().norm():
        advice = ", perhaps since it is in training mode: call .eval()" if model.training else ""
        raise UnsuitedModel(model, f"its logits then differ from its own{advice}")
