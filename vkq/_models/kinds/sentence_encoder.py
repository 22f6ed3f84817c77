"""A model of sentence-transformers, as (input_ids, attention_mask) to [states, embedding]."""

import inspect
from typing import Any

import torch
from torch import Tensor

from vkq._format import DEFAULT_PROMPT_NAME, EMBEDDING, LOWERCASES, PROMPT_NAMES, PROMPTS
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.checkpoints.sentence_transformers import Embedder
from vkq._models.data.texts import Tokens
from vkq._models.kind import KINDS
from vkq._models.kinds.text_encoder import TextEncoderKind
from vkq._models.left_out import LeftOut
from vkq._models.options import ExportOptions
from vkq._quantize.batches import Batch, arguments_in


class _SentenceEncoder(torch.nn.Module):
    def __init__(self, model: Any, embedder: Embedder) -> None:
        super().__init__()
        self.model, self._width = model, embedder.width
        # Within the model, their layers are quantized with it, and `skip` can name them.
        model.sentence_modules = torch.nn.Sequential(*embedder.modules)
        if "add_pooling_layer" in inspect.signature(type(model)).parameters:
            model.pooler = None  # BERT's own, which is no part of the embedding

    def forward(self, input_ids: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        states = self.model(input_ids=input_ids, **inputs).last_hidden_state
        features = self.model.sentence_modules({"token_embeddings": states, **inputs})
        return {"last_hidden_state": states, EMBEDDING: features[EMBEDDING][:, : self._width]}


@KINDS.register("sentence_encoder")
class SentenceEncoderKind(TextEncoderKind):
    noun = "a sentence encoder"
    priority = 5
    takes_sentence_modules = True

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        return checkpoint.embedder is not None and TextEncoderKind.matches(checkpoint, left_out)

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        assert checkpoint.embedder is not None
        self._embedder = checkpoint.embedder
        self.network = _SentenceEncoder(self.model, self._embedder)
        if checkpoint.tokenizer is not None and self._embedder.max_tokens:
            checkpoint.tokenizer.model_max_length = self._embedder.max_tokens

    def _embedding(self, call: Tokens) -> Tensor:
        return self._results(call)[1]

    def calibration(self) -> Batch | None:
        if (batch := super().calibration()) is None:
            return None
        args, kwargs = arguments_in(batch)
        return lambda: self.network(*args, **kwargs)

    def metadata(self) -> dict[str, Any]:
        embedder = self._embedder
        about_texts = {
            PROMPT_NAMES: list(embedder.prompts),
            PROMPTS: list(embedder.prompts.values()),
            DEFAULT_PROMPT_NAME: embedder.default_prompt_name,
            LOWERCASES: embedder.lowercases,
        }
        return super().metadata() | {name: value for name, value in about_texts.items() if value}
