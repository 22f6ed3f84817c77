"""A model such as Whisper, T5 or TrOCR, as the `encoder` and `text_decoder` of a speech runner."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor

from vkq._export.lowering import export
from vkq._files.text_folders import read_texts
from vkq._format.schemes import CAUTIOUS_SCHEME
from vkq._format.tasks import TRANSCRIPTION
from vkq._models.adapters.encoder_decoder import TextDecoder
from vkq._models.adapters.spectrogram import trace_spectrogram
from vkq._models.cache_check import (
    CACHE_ERRORS,
    narrowest_float_cache,
    rehearse,
    trace_and_check,
)
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.audio import AUDIO_INPUTS, AudioSource
from vkq._models.data.images import ImageSource, image_files
from vkq._models.data.sampling import with_own_answers
from vkq._models.data.texts import held_out_batch, random_tokens, source_batch
from vkq._models.kind import KINDS, Kind
from vkq._models.kinds.decoder import NO_TOKENIZER
from vkq._models.left_out import LeftOut
from vkq._models.measures.distributions import NextTokens
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.transcripts import Transcripts
from vkq._models.metadata import decoder_metadata
from vkq._models.options import DECODING, ExportOptions
from vkq._models.runner_tokenizer import prepare_for_runners
from vkq._models.sizes import length_bound
from vkq._models.traced import Method
from vkq._progress import stage
from vkq._quantize.batches import Batch

_PROMPT_TOKENS = 8  # the most in one call of the decoder, whose prompt is only its settings
_DEFAULT_CONTEXT, _DEFAULT_SOURCE_TOKENS = 448, 512
_MOST_IMAGES = 16
_SPECTROGRAM = "spectrogram.pte"
_TRANSCRIPT_TOKENS = 48  # enough for the recordings that ship with vkq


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
    shaping_options = ("max_tokens", "max_seconds", "image_size", *DECODING)
    priority = 4

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        return bool(checkpoint.model.can_generate() and checkpoint.model.config.is_encoder_decoder)

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        model, self._tokenizer = self.model, checkpoint.tokenizer
        self._context = length_bound(model, options.context, _DEFAULT_CONTEXT, "context")
        if self._context <= _PROMPT_TOKENS:
            raise ValueError(f"`context` must be above {_PROMPT_TOKENS}")
        if self._tokenizer is None:
            self.warnings.append(NO_TOKENIZER)
        if "pixel" not in model.main_input_name:
            options.refuse(["image_size"], "a model that takes no images")
        if model.main_input_name in AUDIO_INPUTS:
            self._source, self.scheme = self._audio(), options.scheme or CAUTIOUS_SCHEME
        else:
            options.refuse(["max_seconds"], "a model that takes no audio")
            self._source = self._images() if "pixel" in model.main_input_name else self._text()
        self._example = self._source.held_out[:1]
        tried = self._decoder(None, "all")
        rehearse(tried)
        self.kv_cache: str = options.kv_cache or narrowest_float_cache(tried)

    def _decoder(
        self, kv_cache: str | None, logits: str, max_tokens: int = _PROMPT_TOKENS
    ) -> TextDecoder:
        sizes = self._source.max_tokens, self._context, max_tokens
        return TextDecoder(self.model, self._example, *sizes, kv_cache, logits)

    def _audio(self) -> _Source:
        self.options.refuse(["max_tokens"], "a speech model")
        audio, task = AudioSource(self.checkpoint, self.options), TRANSCRIPTION
        clips = torch.cat(audio.recordings(padded=True))
        described = f"{len(clips)} recordings"
        return _Source(
            task, clips, described, audio.calibration, audio.extractor, None, audio.longest
        )

    def _images(self) -> _Source:
        self.options.refuse(["max_tokens"], "a model that reads images")
        files = image_files(self.options.calibration_paths)
        images = ImageSource(self.checkpoint, self.model.config.encoder, self.options, files)
        batches = images.calibration(_MOST_IMAGES)
        batch = torch.cat(batches) if batches else None
        photos = torch.cat([*images.photos()])
        described = f"its own answers to {len(photos)} photographs"
        return _Source("image-to-text", photos, described, lambda: batch, images.processor)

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

    def evaluations(self) -> list[Evaluation]:
        model, source = self.model, self._source
        is_speech = source.task == TRANSCRIPTION
        sources = source.held_out.split(1)
        if is_speech:
            answers = [*map(self._transcript, sources)]
        else:
            batch = with_own_answers(model, source.held_out, self._context)
            answers = list(batch["decoder_input_ids"].split(1))
        # It reads a whole answer in one call, through the caches, whose rounding counts too.
        cached = self._decoder(self.kv_cache, "all", self._context)

        def own_logits(sample: tuple[Tensor, Tensor]) -> Any:
            inputs = {model.main_input_name: sample[0], "decoder_input_ids": sample[1]}
            return model(**inputs, use_cache=False).logits

        def cached_logits(sample: tuple[Tensor, Tensor]) -> Any:
            encoded, tokens = cached.encoder()(sample[0]), sample[1]
            return cached(tokens, encoded, torch.arange(tokens.shape[1]))

        measure = Transcripts(self._tokenizer) if is_speech else NextTokens()
        samples = list(zip(sources, answers, strict=True))
        return [Evaluation(measure, samples, source.described, own_logits, cached_logits)]

    def _transcript(self, source: Tensor) -> Any:
        """Returns the tokens that transformers' own `generate` gives the decoder."""
        limit = min(_TRANSCRIPT_TOKENS, self._context - _PROMPT_TOKENS)
        greedy = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True}
        return self.model.generate(source, max_new_tokens=limit, **greedy)["sequences"][:, :-1]

    def calibration(self) -> Batch | None:
        batch = self._source.calibration()
        return None if batch is None else with_own_answers(self.model, batch, self._context)

    def trace(self) -> dict[str, Method]:
        model, example, logits = self.model, self._example, self.options.logits or "all"
        decoder = self._decoder(self.kv_cache, logits)
        programs = trace_and_check(decoder)
        tokens = with_own_answers(model, example, _PROMPT_TOKENS)["decoder_input_ids"]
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
                CACHE_ERRORS[self.kv_cache],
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

    def prepare_for_runners(self, folder: Path) -> str | None:
        if not isinstance(self._source.processor, WhisperFeatureExtractor):
            return None
        with stage("exporting the spectrogram"):
            program = export(trace_spectrogram(self._source.processor), gpus=self.options.gpu_names)
        (folder / _SPECTROGRAM).write_bytes(program.buffer)
        return self._tokenizer and prepare_for_runners(
            folder, self._tokenizer, self.checkpoint.files
        )
