"""A text encoder such as BERT, as (input_ids, attention_mask) to a list of its results."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from vkq._files.text_folders import read_texts
from vkq._format.tasks import FEATURE_EXTRACTION
from vkq._models.adapters.token_types import ANSWER, QUESTION, separator_of, token_types_of
from vkq._models.checkpoints.heads import task_of
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.texts import calibration_tokens, held_out_batch, random_tokens
from vkq._models.distance import Distance, cosine_distance
from vkq._models.kind import KINDS, Kind, describe_call
from vkq._models.options import ExportOptions
from vkq._models.sizes import batch_size, length_bound
from vkq._models.traced import Method
from vkq._quantize.calibration import Batch

_NO_TOKENIZER = (
    "the model has no tokenizer beside it, so every token counts as part of the first text. "
    "For pairs of texts, add the tokenizer's files, or pass `token_type_ids=True`"
)


class _Encoder(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module, separator: int | None) -> None:
        super().__init__()
        self.model, self.separator = model, separator

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> list[Tensor]:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if token_type_ids is not None:
            inputs["token_type_ids"] = token_type_ids
        elif self.separator is not None:
            inputs["token_type_ids"] = token_types_of(input_ids, attention_mask, self.separator)
        return tree_leaves(self.model(**inputs))


@KINDS.register("text_encoder")
class TextEncoderKind(Kind):
    noun = "a text encoder"
    shaping_options = ("max_tokens", "max_batch", "token_type_ids")
    measured_result = 0  # its place among the network's results

    @staticmethod
    def matches(checkpoint: Checkpoint) -> bool:
        return bool(checkpoint.model.main_input_name == "input_ids")

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        super().__init__(checkpoint, options)
        model, self._tokenizer = self.model, checkpoint.tokenizer
        model.config.use_cache = False
        self._text = read_texts(options.calibration_paths) if options.calibration else None
        self.network: torch.nn.Module = model  # what is measured and traced
        max_tokens = length_bound(model, options.max_tokens, 128, "max_tokens")
        batch, self._sizes = batch_size(options.max_batch)
        self._sizes |= {1: Dim("tokens", max=max_tokens)} if max_tokens > 2 else {}

        takes_token_types = "token_type_ids" in inspect.signature(model.forward).parameters
        tells_texts_apart = takes_token_types and getattr(model.config, "type_vocab_size", 2) > 1
        self._pair = self._encoded_pair(batch, max_tokens, tells_texts_apart)
        self._inputs = {name: self._pair[name] for name in ("input_ids", "attention_mask")}
        self._separator = None
        if options.token_type_ids:
            if not takes_token_types:
                raise ValueError(f"`token_type_ids` does not apply: {checkpoint.name} takes none")
            zeros = torch.zeros_like(self._pair["input_ids"])
            self._inputs["token_type_ids"] = self._pair.get("token_type_ids", zeros)
        elif tells_texts_apart and self._tokenizer is None:
            self.warnings.append(_NO_TOKENIZER)
        elif tells_texts_apart:
            self._separator = separator_of(self._tokenizer)

    def _encoded_pair(self, batch: int, max_tokens: int, has_types: bool) -> dict[str, Tensor]:
        """Returns the example: a question and its answer, as far as they fit."""
        if self._tokenizer is None:
            tokens = random_tokens(self.model, batch, min(max_tokens, 16))
            return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        encoded = self._tokenizer(QUESTION, ANSWER, return_attention_mask=True)
        if not has_types:
            encoded.pop("token_type_ids", None)
        return {name: torch.tensor([row[:max_tokens]] * batch) for name, row in encoded.items()}

    def held_out_results(self) -> Any:
        if self._tokenizer is None:
            length = length_bound(self.model, None, 16, "max_tokens")
            batch: Any = {"input_ids": random_tokens(self.model, 16, length)}
        else:
            batch = held_out_batch(self.model, self._tokenizer)
        return tree_leaves(self.network(**batch))[self.measured_result]

    def calibration(self) -> Batch | None:
        has_text = self._tokenizer is not None or self._text is not None
        return calibration_tokens(self.model, self._tokenizer, self._text) if has_text else None

    def distance(self, float_results: Tensor) -> Distance:
        rows = "rows of random tokens" if self._tokenizer is None else "held-out passages"
        cosine = cosine_distance(float_results, self.held_out_results())
        return {"cosine": cosine, "inputs": f"{len(float_results)} {rows}"}

    def trace(self) -> dict[str, Method]:
        encoder, inputs = _Encoder(self.network, self._separator), self._inputs
        shapes = dict.fromkeys(inputs, self._sizes)
        program = torch.export.export(encoder, (), inputs, dynamic_shapes=shapes)
        return {"forward": Method(program, ((), inputs), lambda: self.network(**self._pair))}

    def task(self) -> str:
        return task_of(self.model, FEATURE_EXTRACTION)

    def metadata(self) -> dict[str, Any]:
        return describe_call(list(self._inputs), self.network(**self._pair))

    def processors(self) -> list[Any]:
        return [self._tokenizer]
