"""Exports a model such as Whisper or T5, as the `encoder` and `text_decoder` of a speech runner."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vkq import recipes
from vkq._cli.arguments import refuse_flags
from vkq._cli.output import CommandError, stage
from vkq._files.text_folders import read_texts
from vkq._models.adapters.decoder import cache_in, with_cache
from vkq._models.adapters.encoder_decoder import TextDecoder
from vkq._models.cache_check import check_encoder_decoder
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.images import calibration_batches, image_files, preprocessor
from vkq._models.data.texts import held_out_batch, source_batch
from vkq._models.distance import next_token_distance, warnings_about
from vkq._models.kinds.audio import SOUND_INPUTS, SoundSource
from vkq._models.kinds.decoder import CACHE_ERRORS, NO_TOKENIZER
from vkq._models.quantizing import quantize
from vkq._models.sizes import length_bound, random_tokens
from vkq._models.traced import Exported, Method

_PROMPT_TOKENS = 8  # the most in one call of the decoder, whose prompt is only its settings
_DEFAULT_CONTEXT, _DEFAULT_SOURCE_TOKENS = 448, 512
_WRITTEN_TOKENS = 64
_MOST_IMAGES = 16


@dataclass(frozen=True)
class _Source:
    """What the encoder takes."""

    held_out: Tensor  # a batch
    described: str
    calibration: Callable[[], Tensor | None]
    max_length: int | None = None  # of tokens; sound and images have a fixed size
    max_samples: int | None = None
    extractor: Any = None


def export_encoder_decoder(model: Any, options: Namespace) -> Exported:
    context = length_bound(model, options.context, _DEFAULT_CONTEXT, "--context")
    if context <= _PROMPT_TOKENS:
        raise CommandError(f"--context must be above {_PROMPT_TOKENS}")
    logits = options.logits or "all"
    tokenizer = load_tokenizer(options.model)
    source = _source_of(model, tokenizer, options)
    example = source.held_out[:1]
    with stage("running the float model"):
        held_out = _with_own_answers(model, source.held_out, context)
        expected = model(**held_out).logits
    tokens = held_out["decoder_input_ids"][:1, :_PROMPT_TOKENS]
    default_cache = check_encoder_decoder(model, example, context, _PROMPT_TOKENS)
    kv_cache = options.kv_cache or default_cache

    def calibration() -> Any:
        batch = source.calibration()
        return None if batch is None else _with_own_answers(model, batch, context)

    warnings, distance = quantize(model, options, calibration), None
    warnings += [NO_TOKENIZER] if tokenizer is None else []
    if not is_quantized(model):
        distance = next_token_distance(expected, model(**held_out).logits)
        distance["inputs"] = source.described
        warnings += warnings_about(distance, options)

    settings = context, _PROMPT_TOKENS
    with stage(f"exporting, for a context of {context}"):
        decoder = TextDecoder(model, example, source.max_length, *settings, kv_cache, logits)
        programs = decoder.trace_both()

    def own_logits() -> Tensor:
        inputs = {model.main_input_name: example, "decoder_input_ids": tokens}
        every: Tensor = model(**inputs).logits
        return every[:, -1:] if logits == "last" else every

    encoded = model.get_encoder()(example).last_hidden_state
    call = tokens, encoded, torch.arange(tokens.shape[1])
    methods = {
        "encoder": Method(programs["encoder"], ((example,), {}), lambda: encoded),
        "text_decoder": Method(
            programs["text_decoder"],
            (call, {}),
            own_logits,
            CACHE_ERRORS[kv_cache],
            prepare=lambda: encoded.copy_(decoder.encoder()(example)),
        ),
    }
    metadata = recipes.decoder_metadata(model, tokenizer, *settings)
    metadata["decoder_start_token_id"] = _start_token(model)
    metadata |= {"get_max_samples": source.max_samples} if source.max_samples else {}
    companions = [source.extractor, model.generation_config]
    return Exported(methods, warnings, distance, metadata, tokenizer, companions)


def _source_of(model: Any, tokenizer: Any, options: Namespace) -> _Source:
    if model.main_input_name in SOUND_INPUTS:
        refuse_flags(options, ["max_tokens"], "a speech model")
        sound = SoundSource(model, options)
        example, longest = sound.example(sound.longest), sound.longest
        return _Source(
            example, "synthetic sound", sound.calibration, None, longest, sound.extractor
        )
    refuse_flags(options, ["max_seconds"], "a model that takes no sound")
    if model.main_input_name == "pixel_values":
        refuse_flags(options, ["max_tokens"], "a model that reads images")
        files = image_files(options.calibration or [])[:_MOST_IMAGES]
        prepare, noise = preprocessor(options.model, model.config.encoder, required=bool(files))
        images = list(calibration_batches(files, prepare))
        return _Source(noise, "an image of noise", lambda: torch.cat(images) if images else None)

    text = read_texts(options.calibration) if options.calibration else None
    longest = length_bound(model, options.max_tokens, _DEFAULT_SOURCE_TOKENS, "--max-tokens")
    if longest < 3:
        raise CommandError("--max-tokens must be at least 3")
    if tokenizer is None and text is None:
        return _Source(
            random_tokens(model, 4, min(longest, 16)), "random tokens", lambda: None, longest
        )
    passages = held_out_batch(model, tokenizer)["input_ids"][:, :longest]
    described = f"its own answers to {len(passages)} held-out passages"
    return _Source(passages, described, lambda: source_batch(model, tokenizer, text), longest)


def _start_token(model: Any) -> int:
    for config in (model.generation_config, model.config):
        if (token := getattr(config, "decoder_start_token_id", None)) is not None:
            return int(token)
    raise CommandError("the model's configuration has no decoder_start_token_id")


def _with_own_answers(model: Any, sources: Tensor, context: int) -> dict[str, Tensor]:
    """A batch for the whole model. The answers are drawn by chance, and none is let end."""
    chance, ends = torch.Generator().manual_seed(0), model.generation_config.eos_token_id
    tokens = torch.full((len(sources), 1), _start_token(model))
    state = {"encoder_outputs": model.get_encoder()(sources), "use_cache": True}
    while tokens.shape[1] < min(_WRITTEN_TOKENS, context):
        outputs = model(decoder_input_ids=tokens[:, -1:], **state)
        state |= with_cache(model, cache_in(outputs))
        scores = outputs.logits[:, -1].float()
        scores[:, [] if ends is None else ends] = -torch.inf
        tokens = torch.cat([tokens, torch.multinomial(scores.softmax(-1), 1, generator=chance)], 1)
    return {model.main_input_name: sources, "decoder_input_ids": tokens}
