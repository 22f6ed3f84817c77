"""Exports a language model, as (tokens, positions) to logits."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from vkq import recipes
from vkq._cli.output import CommandError, progress_bar, stage
from vkq._models.adapters.decoder import Decoder
from vkq._models.cache_check import UnsuitedModel, check_decoder
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.texts import held_out_batch
from vkq._models.distance import next_token_distance, warnings_about
from vkq._models.quantizing import quantize
from vkq._models.sizes import length_bound, random_tokens
from vkq._models.traced import Exported, Method

NO_TOKENIZER = (
    "the model has no tokenizer beside it, so none was written. "
    "`vkq generate` and ExecuTorch's runner need one"
)
# How far a cache's rounding may move the logits from those of transformers' own call.
CACHE_ERRORS = {"fp32": 0.0, "fp16": 5e-3, "int8": 0.1}


def decoder_settings(model: Any, options: Namespace) -> tuple[int, int, str]:
    """The context, the most tokens in a call, and which logits."""
    context = length_bound(model, options.context, 2048, "--context")
    max_tokens = options.max_tokens or min(128, context - 1)
    if not 3 <= max_tokens < context:
        raise CommandError(f"--max-tokens must be at least 3 and below the context of {context}")
    return context, max_tokens, options.logits or "all"


def export_decoder(
    model: Any,
    options: Namespace,
    text: str | None,
    run_other_parts: Callable[[], object] | None = None,
) -> Exported:
    """`run_other_parts` calibrates what text does not reach, such as a vision tower."""
    context, max_tokens, logits = decoder_settings(model, options)
    tokenizer = load_tokenizer(options.model)
    held_out, inputs = _held_out_tokens(model, tokenizer, context)
    default_cache = check_decoder(model, context, max_tokens)
    kv_cache = options.kv_cache or default_cache
    # It reads a whole row in one call. It comes before the slow work, since it refuses some caches.
    row = held_out.shape[1]
    decoder = Decoder(model, context=row, max_tokens=row, kv_cache=kv_cache, logits="all")
    expected = None
    if not is_quantized(model):
        with stage("running the float model"):
            expected = [model(row[None], use_cache=False).logits[0] for row in held_out]

    def calibration() -> Any:
        with progress_bar("having the model write text to calibrate on") as progress:
            batch = recipes.calibration_tokens(model, tokenizer, text, progress=progress)
        return (lambda: (run_other_parts(), model(**batch))) if run_other_parts else batch

    warnings = quantize(model, options, calibration)
    if tokenizer is None:
        warnings.append(NO_TOKENIZER)
    distance = None
    if expected is not None:
        with stage("measuring the distance from the float model"):
            distance = next_token_distance(expected, _logits(decoder, held_out)) | inputs
        warnings += warnings_about(distance, options)
    del expected

    with stage(f"exporting, for {max_tokens} tokens a call and a context of {context}"):
        try:
            program = Decoder(model, context, max_tokens, kv_cache, logits).trace()
        except RuntimeError as error:
            raise UnsuitedModel(model, error) from error
    tokens = random_tokens(model, 1, min(max_tokens, 16))
    example = {"input_ids": tokens, "cache_position": torch.arange(tokens.shape[1])}
    first_kept = -1 if logits == "last" else 0
    forward = Method(
        program,
        ((), example),
        lambda: model(tokens, use_cache=False).logits[:, first_kept:],
        CACHE_ERRORS[kv_cache],
    )
    return Exported(
        {"forward": forward},
        warnings,
        distance,
        constant_methods=recipes.decoder_metadata(model, tokenizer, context, max_tokens),
        tokenizer=tokenizer,
    )


def _held_out_tokens(model: Any, tokenizer: Any, context: int) -> tuple[Tensor, dict[str, str]]:
    if tokenizer is None:
        tokens, kind = random_tokens(model, 4, min(context, 64)), "random tokens"
    else:
        tokens = held_out_batch(model, tokenizer)["input_ids"][:, :context]
        kind = "tokens of held-out text"
    return tokens, {"inputs": f"{tokens.numel():,} {kind}"}


def _logits(decoder: Decoder, rows: Tensor) -> Iterator[Tensor]:
    """Through the KV cache, whose rounding counts too."""
    return (decoder(row[None], torch.arange(len(row)))[0] for row in rows)
