"""A language model, as (tokens, positions) to logits."""

from pathlib import Path
from typing import Any, ClassVar

import torch

from vkq._files.text_folders import read_texts
from vkq._format.tasks import TEXT_GENERATION
from vkq._models.adapters.decoder import Decoder
from vkq._models.cache_check import (
    CACHE_ERRORS,
    narrowest_float_cache,
    rehearse,
    trace_and_check,
)
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.texts import calibration_tokens, held_out_batch, random_tokens, writes_alone
from vkq._models.kind import KINDS, Kind
from vkq._models.left_out import LeftOut, tower_name
from vkq._models.measures.distributions import NextTokens
from vkq._models.measures.measure import Evaluation
from vkq._models.metadata import decoder_metadata
from vkq._models.options import DECODING, ExportOptions
from vkq._models.runner_tokenizer import prepare_for_runners
from vkq._models.sizes import context_limit, length_bound
from vkq._models.traced import Method
from vkq._progress import stage
from vkq._quantize.batches import Batch

NO_TOKENIZER = (
    "the model has no tokenizer beside it, so none was written. "
    "`vkq generate` and ExecuTorch's runner need one"
)
_NOT_FOR_RUNNERS = (
    "ExecuTorch's runners cannot read the model's tokenizer, or get other tokens from it. "
    "`vkq generate` and vkq.load can, and an app must tokenize by other means"
)
AUDIO_TOWER = {"audio": "a language model that takes audio"}
_DEFAULT_CONTEXT = 2048


@KINDS.register("decoder")
class DecoderKind(Kind):
    noun = "a language model"
    shaping_options: ClassVar[tuple[str, ...]] = ("max_tokens", *DECODING)
    priority = 1
    # The towers that it cannot export, by their modality.
    lost_towers: ClassVar[dict[str, str]] = {"image": "this form of vision tower"} | AUDIO_TOWER

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        model = checkpoint.model
        return writes_alone(model) and model.main_input_name == "input_ids"

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        model, self.tokenizer, self.text = self.model, checkpoint.tokenizer, self._read_text()
        has_lost_a_tower = False
        for modality, described in self.lost_towers.items():
            if tower := tower_name(model, modality):
                left_out.allow([tower], f"vkq does not support {described}")
                has_lost_a_tower = True
        if has_lost_a_tower and self.task() == TEXT_GENERATION:  # its projection goes with it
            left_out.keep_only_text(model)
        limit = context_limit(model)
        default_context = min(limit.tokens, _DEFAULT_CONTEXT) if limit else _DEFAULT_CONTEXT
        self.context = length_bound(model, options.context, default_context, "context")
        self.max_tokens = options.max_tokens or min(128, self.context - 1)
        if not 3 <= self.max_tokens < self.context:
            limits = f"at least 3 and below the context of {self.context}"
            raise ValueError(f"`max_tokens` must be {limits}")
        tried = Decoder(model, self.context, self.max_tokens, None, "all")
        rehearse(tried)
        self.kv_cache: str = options.kv_cache or narrowest_float_cache(tried)
        self.logits = options.logits or "all"

        if self.tokenizer is None:
            self.warnings.append(NO_TOKENIZER)
            self._held_out = random_tokens(model, 4, min(self.context, 64))
        else:
            self._held_out = held_out_batch(model, self.tokenizer)["input_ids"][:, : self.context]

    def _read_text(self) -> str | None:
        paths = self.options.calibration_paths
        return read_texts(paths) if paths else None

    def evaluations(self) -> list[Evaluation]:
        # It reads a whole row in one call, through the cache, whose rounding counts too.
        length = self._held_out.shape[1]
        cached = Decoder(self.model, length, length, self.kv_cache, logits="all")
        tokens = "random tokens" if self.tokenizer is None else "tokens of held-out text"
        evaluation = Evaluation(
            NextTokens(),
            self._held_out.split(1),
            f"{self._held_out.numel():,} {tokens}",
            run=lambda row: self.model(row, use_cache=False).logits,
            run_as_exported=lambda row: cached(row, torch.arange(length)),
        )
        return [evaluation]

    def calibration(self) -> Batch:
        with stage("having the model write text to calibrate on") as progress:
            tokens = calibration_tokens(self.model, self.tokenizer, self.text, progress=progress)
        return {**tokens, "use_cache": False}

    def trace(self) -> dict[str, Method]:
        model, settings = self.model, (self.context, self.max_tokens, self.kv_cache, self.logits)
        program = trace_and_check(Decoder(model, *settings))["forward"]
        tokens = random_tokens(model, 1, min(self.max_tokens, 16))
        example = {"input_ids": tokens, "cache_position": torch.arange(tokens.shape[1])}
        first_kept = -1 if self.logits == "last" else 0

        def own_logits() -> Any:
            return model(tokens, use_cache=False).logits[:, first_kept:]

        return {"forward": Method(program, ((), example), own_logits, CACHE_ERRORS[self.kv_cache])}

    def task(self) -> str:
        return TEXT_GENERATION

    def metadata(self) -> dict[str, Any]:
        return decoder_metadata(self.model, self.tokenizer, self.context, self.max_tokens)

    def processors(self) -> list[Any]:
        return [self.model.generation_config, self.tokenizer]

    def prepare_for_runners(self, folder: Path) -> str | None:
        if self.tokenizer is None:
            return None
        name = prepare_for_runners(folder, self.tokenizer, self.checkpoint.files)
        if name is None:
            self.warnings.append(_NOT_FOR_RUNNERS)
        return name
