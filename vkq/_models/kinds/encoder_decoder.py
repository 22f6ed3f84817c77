"""A model such as Whisper, T5 or TrOCR, as the `encoder` and `text_decoder` of a speech runner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vkq._files.text_folders import read_texts
from vkq._format.schemes import SPEECH_SCHEME
from vkq._format.tasks import TRANSCRIPTION
from vkq._models.adapters.encoder_decoder import TextDecoder
from vkq._models.cache_check import CACHE_ERRORS, check_cache, narrowest_float_cache
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.audio import AUDIO_INPUTS, AudioSource
from vkq._models.data.images import ImageSource, image_files
from vkq._models.data.sampling import with_own_answers
from vkq._models.data.texts import held_out_batch, random_tokens, source_batch
from vkq._models.distance import Distance, next_token_distance
from vkq._models.kind import KINDS, Kind
from vkq._models.kinds.decoder import NO_TOKENIZER
from vkq._models.metadata import decoder_metadata
from vkq._models.options import DECODING, ExportOptions
from vkq._models.sizes import length_bound
from vkq._models.traced import Method
from vkq._quantize.calibration import Batch

_PROMPT_TOKENS = 8  # the most in one call of the decoder, whose prompt is only its settings
_DEFAULT_CONTEXT, _DEFAULT_SOURCE_TOKENS = 448, 512
_MOST_IMAGES = 16


@dataclass(frozen=True)
class _Source:
    """What the encoder takes."""

    task: str
    held_out: Tensor  # a batch
    described: str
    calibration: Callable[[], Tensor | None]
    processor: Any = None
    max_tokens: int | None = None  # audio and images have a fixed size
    max_samples: int | None = None


@KINDS.register("encoder_decoder")
class EncoderDecoderKind(Kind):
    noun = "an encoder-decoder model"
    shaping_options = ("max_tokens", "max_seconds", *DECODING)
    priority = 4

    @staticmethod
    def matches(checkpoint: Checkpoint) -> bool:
        return bool(checkpoint.model.can_generate() and checkpoint.model.config.is_encoder_decoder)

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        super().__init__(checkpoint, options)
        model, self._tokenizer = self.model, checkpoint.tokenizer
        self._context = length_bound(model, options.context, _DEFAULT_CONTEXT, "context")
        if self._context <= _PROMPT_TOKENS:
            raise ValueError(f"`context` must be above {_PROMPT_TOKENS}")
        if self._tokenizer is None:
            self.warnings.append(NO_TOKENIZER)
        if model.main_input_name in AUDIO_INPUTS:
            self._source, self.scheme = self._audio(), options.scheme or SPEECH_SCHEME
        else:
            options.refuse(["max_seconds"], "a model that takes no audio")
            self._source = self._images() if "pixel" in model.main_input_name else self._text()
        self._example = self._source.held_out[:1]
        self._held_out = with_own_answers(model, self._source.held_out, self._context)
        tried = check_cache(model, self._context, _PROMPT_TOKENS, self._example)
        self._kv_cache = options.kv_cache or narrowest_float_cache(tried)

    def _audio(self) -> _Source:
        self.options.refuse(["max_tokens"], "a speech model")
        audio, task = AudioSource(self.checkpoint, self.options), TRANSCRIPTION
        example, longest = audio.example(audio.longest), audio.longest
        return _Source(
            task, example, "synthetic sound", audio.calibration, audio.extractor, None, longest
        )

    def _images(self) -> _Source:
        self.options.refuse(["max_tokens"], "a model that reads images")
        files = image_files(self.options.calibration_paths)
        images = ImageSource(self.checkpoint, self.model.config.encoder, files)
        batches = images.calibration(_MOST_IMAGES)
        batch = torch.cat(batches) if batches else None
        return _Source(
            "image-to-text", images.example, "an image of noise", lambda: batch, images.processor
        )

    def _text(self) -> _Source:
        model, tokenizer, paths = self.model, self._tokenizer, self.options.calibration_paths
        task, text = "text2text-generation", read_texts(paths) if paths else None
        longest = length_bound(model, self.options.max_tokens, _DEFAULT_SOURCE_TOKENS, "max_tokens")
        if longest < 3:
            raise ValueError("`max_tokens` must be at least 3")
        if tokenizer is None and text is None:
            tokens = random_tokens(model, 4, min(longest, 16))
            return _Source(task, tokens, "random tokens", lambda: None, None, longest)
        passages = held_out_batch(model, tokenizer)["input_ids"][:, :longest]
        described = f"its own answers to {len(passages)} held-out passages"
        return _Source(
            task, passages, described, lambda: source_batch(model, tokenizer, text), None, longest
        )

    def held_out_results(self) -> Any:
        return self.model(**self._held_out).logits

    def calibration(self) -> Batch | None:
        batch = self._source.calibration()
        return None if batch is None else with_own_answers(self.model, batch, self._context)

    def distance(self, float_results: Tensor) -> Distance:
        distance = next_token_distance(float_results, self.held_out_results())
        return distance | {"inputs": self._source.described}

    def trace(self) -> dict[str, Method]:
        model, example, logits = self.model, self._example, self.options.logits or "all"
        settings = self._context, _PROMPT_TOKENS, self._kv_cache, logits
        decoder = TextDecoder(model, example, self._source.max_tokens, *settings)
        programs = decoder.trace_both()
        tokens = self._held_out["decoder_input_ids"][:1, :_PROMPT_TOKENS]
        encoded = model.get_encoder()(example).last_hidden_state

        def own_logits() -> Any:
            every = model(**{model.main_input_name: example, "decoder_input_ids": tokens}).logits
            return every[:, -1:] if logits == "last" else every

        return {
            "encoder": Method(programs["encoder"], ((example,), {}), lambda: encoded),
            "text_decoder": Method(
                programs["text_decoder"],
                ((tokens, encoded, torch.arange(tokens.shape[1])), {}),
                own_logits,
                CACHE_ERRORS[self._kv_cache],
                prepare=lambda: encoded.copy_(decoder.encoder()(example)),
            ),
        }

    def task(self) -> str:
        return self._source.task

    def metadata(self) -> dict[str, Any]:
        metadata = decoder_metadata(self.model, self._tokenizer, self._context, _PROMPT_TOKENS)
        samples = self._source.max_samples
        return metadata | ({"get_max_samples": samples} if samples else {})

    def processors(self) -> list[Any]:
        return [self._source.processor, self.model.generation_config, self._tokenizer]
