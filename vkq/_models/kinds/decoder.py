"""A language model, as (tokens, positions) to logits."""

from typing import Any

import torch
from torch import Tensor

from vkq._files.text_folders import read_texts
from vkq._models.adapters.decoder import Decoder
from vkq._models.cache_check import CACHE_ERRORS, UnsuitedModel, check_cache, narrowest_float_cache
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.texts import calibration_tokens, held_out_batch, random_tokens
from vkq._models.distance import Distance, next_token_distance
from vkq._models.kind import KINDS, Kind
from vkq._models.metadata import decoder_metadata
from vkq._models.options import DECODING, ExportOptions
from vkq._models.sizes import length_bound
from vkq._models.traced import Method
from vkq._progress import stage
from vkq._quantize.calibration import Batch

NO_TOKENIZER = (
    "the model has no tokenizer beside it, so none was written. "
    "`vkq generate` and ExecuTorch's runner need one"
)


@KINDS.register("decoder")
class DecoderKind(Kind):
    noun = "a language model"
    shaping_options = ("max_tokens", *DECODING)
    priority = 1

    @staticmethod
    def matches(checkpoint: Checkpoint) -> bool:
        model = checkpoint.model
        return bool(model.can_generate() and model.main_input_name == "input_ids")

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        super().__init__(checkpoint, options)
        model, self.tokenizer, self.text = self.model, checkpoint.tokenizer, self._read_text()
        self.context = length_bound(model, options.context, 2048, "context")
        self.max_tokens = options.max_tokens or min(128, self.context - 1)
        if not 3 <= self.max_tokens < self.context:
            limits = f"at least 3 and below the context of {self.context}"
            raise ValueError(f"`max_tokens` must be {limits}")
        tried = check_cache(model, self.context, self.max_tokens)
        self.kv_cache = options.kv_cache or narrowest_float_cache(tried)
        self.logits = options.logits or "all"

        if self.tokenizer is None:
            self.warnings.append(NO_TOKENIZER)
            self._held_out = random_tokens(model, 4, min(self.context, 64))
        else:
            self._held_out = held_out_batch(model, self.tokenizer)["input_ids"][:, : self.context]
        # It reads a whole row in one call, through the cache, whose rounding counts too.
        row = self._held_out.shape[1]
        self._measured = Decoder(model, row, row, self.kv_cache, logits="all")

    def _read_text(self) -> str | None:
        paths = self.options.calibration_paths
        return read_texts(paths) if paths else None

    def held_out_results(self) -> list[Tensor]:
        return [self.model(row[None], use_cache=False).logits[0] for row in self._held_out]

    def calibration(self) -> Batch:
        with stage("having the model write text to calibrate on") as progress:
            return calibration_tokens(self.model, self.tokenizer, self.text, progress=progress)

    def distance(self, float_results: list[Tensor]) -> Distance:
        logits = (self._measured(row[None], torch.arange(len(row)))[0] for row in self._held_out)
        tokens = "random tokens" if self.tokenizer is None else "tokens of held-out text"
        inputs = f"{self._held_out.numel():,} {tokens}"
        return next_token_distance(float_results, logits) | {"inputs": inputs}

    def trace(self) -> dict[str, Method]:
        model, settings = self.model, (self.context, self.max_tokens, self.kv_cache, self.logits)
        try:
            program = Decoder(model, *settings).trace()
        except RuntimeError as error:
            raise UnsuitedModel(model, error) from error
        tokens = random_tokens(model, 1, min(self.max_tokens, 16))
        example = {"input_ids": tokens, "cache_position": torch.arange(tokens.shape[1])}
        first_kept = -1 if self.logits == "last" else 0

        def own_logits() -> Any:
            return model(tokens, use_cache=False).logits[:, first_kept:]

        return {"forward": Method(program, ((), example), own_logits, CACHE_ERRORS[self.kv_cache])}

    def task(self) -> str:
        return "text-generation"

    def metadata(self) -> dict[str, Any]:
        return decoder_metadata(self.model, self.tokenizer, self.context, self.max_tokens)

    def processors(self) -> list[Any]:
        return [self.model.generation_config, self.tokenizer]
