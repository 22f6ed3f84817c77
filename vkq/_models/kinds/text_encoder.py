"""A text encoder such as BERT, as (input_ids, attention_mask) to a list of its results."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from vkq._files.text_folders import read_texts
from vkq._format.tasks import FEATURE_EXTRACTION
from vkq._models.adapters.encoder_layers import LAYER_STAND_INS
from vkq._models.adapters.stand_ins import standing_in
from vkq._models.adapters.token_types import ANSWER, QUESTION, separator_of, token_types_of
from vkq._models.checkpoints.heads import UnsupportedTask, task_of
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.texts import Tokens, calibration_tokens, held_out_inputs, random_tokens
from vkq._models.encoder_check import check_encoder
from vkq._models.kind import KINDS, Kind, describe_call
from vkq._models.left_out import LeftOut
from vkq._models.measures.distributions import Classes, NextTokens
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.vectors import Embeddings, Scores, Vectors
from vkq._models.options import ExportOptions
from vkq._models.sizes import batch_size, length_bound
from vkq._models.traced import Method
from vkq._models.tracing import trace
from vkq._quantize.batches import Batch

_TOKEN_TYPES = "token_type_ids"
_MASKED_EVERY = 7  # tokens


class _Encoder(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module, separator: int | None) -> None:
        super().__init__()
        self.model, self.separator = model, separator

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> list[Tensor]:
        with standing_in(self.model, LAYER_STAND_INS):
            return self.own_results(input_ids, attention_mask, token_type_ids)

    def own_results(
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

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        return bool(checkpoint.model.main_input_name == "input_ids")

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        model, self._tokenizer = self.model, checkpoint.tokenizer
        model.config.use_cache = model.config.get_text_config().use_cache = False
        self._text = read_texts(options.calibration_paths) if options.calibration else None
        self.network: torch.nn.Module = model  # what is measured and traced
        if self.task() == "image-classification" and hasattr(model.config, "vision_config"):
            raise UnsupportedTask(type(model), "it classifies an image together with a text")
        # ImageGPT's tokens are an image's pixels, and it needs them all.
        self._reads_pixels = model.config.model_type == "imagegpt"
        default_tokens = model.config.n_positions if self._reads_pixels else 128
        max_tokens = length_bound(model, options.max_tokens, default_tokens, "max_tokens")
        self._max_tokens = max_tokens
        batch, self._sizes = batch_size(options.max_batch)
        if max_tokens > 2 and not self._reads_pixels:
            self._sizes |= {1: Dim("tokens", max=max_tokens)}

        takes_token_types = "token_type_ids" in inspect.signature(model.forward).parameters
        tells_texts_apart = takes_token_types and getattr(model.config, "type_vocab_size", 2) > 1
        self._pair = self._encoded_pair(batch, max_tokens, tells_texts_apart)
        self._inputs = {name: self._pair[name] for name in ("input_ids", "attention_mask")}
        self._separator = None
        # With no tokenizer, nothing says where a second text begins.
        is_unknown = tells_texts_apart and self._tokenizer is None
        if options.token_type_ids or (is_unknown and not left_out.has(_TOKEN_TYPES)):
            if not takes_token_types:
                raise ValueError(f"`token_type_ids` does not apply: {checkpoint.name} takes none")
            zeros = torch.zeros_like(self._pair["input_ids"])
            self._inputs["token_type_ids"] = self._pair.get("token_type_ids", zeros)
        elif tells_texts_apart and not is_unknown:
            self._separator = separator_of(self._tokenizer)

    def _encoded_pair(self, batch: int, max_tokens: int, has_types: bool) -> dict[str, Tensor]:
        """Returns the example: a question and its answer, as far as they fit."""
        if self._tokenizer is None:
            length = max_tokens if self._reads_pixels else min(max_tokens, 16)
            tokens = random_tokens(self.model, batch, length)
            return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        encoded = self._tokenizer(QUESTION, ANSWER, return_attention_mask=True)
        if not has_types:
            encoded.pop("token_type_ids", None)
        return {name: torch.tensor([row[:max_tokens]] * batch) for name, row in encoded.items()}

    def evaluations(self) -> list[Evaluation]:
        task, has_one_label = self.task(), self.model.config.num_labels == 1
        is_reranker = task == "text-classification" and has_one_label
        pairs = is_reranker or task == "question-answering"
        samples = held_out_inputs(self.model, self._tokenizer, self._max_tokens, pairs)
        rows = "rows of random tokens" if self._tokenizer is None else "held-out texts"
        evaluation = partial(Evaluation, samples=samples, described=f"{len(samples)} {rows}")
        if task == FEATURE_EXTRACTION:
            return [evaluation(Embeddings(), run=self._embedding)]
        if task == "fill-mask":
            return [evaluation(NextTokens(), run=self._masked_logits)]
        if task == "question-answering":  # the classes are the tokens that start and end the answer
            return [evaluation(Classes(), run=lambda call: torch.cat(self._results(call)[:2]))]
        has_classes = task.endswith("classification") and not has_one_label
        measure = Scores() if is_reranker else Classes() if has_classes else Vectors()
        return [evaluation(measure, run=lambda call: self._results(call)[0])]

    def _results(self, call: Tokens) -> list[Tensor]:
        return tree_leaves(self.network(**call))

    def _embedding(self, call: Tokens) -> Tensor:
        """Returns what `embed` gives: the mean of the hidden states."""
        states = self._results(call)[0]
        return states.mean(1) if states.dim() == 3 else states

    def _masked_logits(self, call: Tokens) -> Tensor:
        tokens, mask = call["input_ids"].clone(), getattr(self._tokenizer, "mask_token_id", None)
        places = slice(min(2, tokens.shape[1] - 1), None, _MASKED_EVERY)
        if mask is not None:
            tokens[:, places] = mask
        return self._results(call | {"input_ids": tokens})[0][:, places].clone()

    def calibration(self) -> Batch | None:
        has_text = self._tokenizer is not None or self._text is not None
        return calibration_tokens(self.model, self._tokenizer, self._text) if has_text else None

    def trace(self) -> dict[str, Method]:
        encoder, inputs = _Encoder(self.network, self._separator), self._inputs
        shapes = dict.fromkeys(inputs, self._sizes)
        program = trace(encoder, (), inputs, shapes)
        check_encoder(self.model, program, encoder.own_results, self._other_calls())
        return {"forward": Method(program, ((), inputs), lambda: self.network(**self._pair))}

    def _other_calls(self) -> list[list[Tensor]]:
        """Returns the example at the longest length, with padding, and at the shortest ones."""
        example, length = list(self._inputs.values()), self._inputs["input_ids"].shape[1]
        if 1 not in self._sizes:
            return [example]
        places = torch.linspace(0, length - 1, self._max_tokens).long()
        longest = [each[:, places] for each in example]
        longest[1][:, (2 * self._max_tokens) // 3 :] = 0  # the mask
        return [longest, *([each[:1, ends] for each in example] for ends in ([0, -1], [-1]))]

    def task(self) -> str:
        return task_of(self.model, FEATURE_EXTRACTION)

    def metadata(self) -> dict[str, Any]:
        return describe_call(list(self._inputs), self.network(**self._pair))

    def processors(self) -> list[Any]:
        return [self.checkpoint.image_processor if self._reads_pixels else self._tokenizer]
