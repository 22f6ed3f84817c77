"""Exports a text encoder, as (input_ids, attention_mask) to a list of its results."""

import inspect
from argparse import Namespace
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from vkq import recipes
from vkq._cli.output import CommandError, Result, stage
from vkq._models.adapters.token_types import ANSWER, QUESTION, separator_of, token_types_of
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.texts import held_out_batch
from vkq._models.distance import cosine_distance, warnings_about
from vkq._models.quantizing import quantize
from vkq._models.sizes import batch_size, length_bound, random_tokens
from vkq._models.traced import Exported, Method

_NO_TOKENIZER = (
    "the model has no tokenizer beside it, so every token counts as part of the first text. "
    "For pairs of texts, add the tokenizer's files, or pass --token-type-ids"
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


def export_encoder(model: Any, options: Namespace, text: str | None) -> Exported:
    max_tokens = length_bound(model, options.max_tokens, 128, "--max-tokens")
    batch, sizes = batch_size(options)
    sizes |= {1: Dim("tokens", max=max_tokens)} if max_tokens > 2 else {}
    tokenizer = load_tokenizer(options.model)
    encoded = _encoded_example(model, tokenizer, batch, max_tokens)
    inputs = {name: encoded[name] for name in ("input_ids", "attention_mask")}

    separator, warnings = None, []
    if options.token_type_ids:
        if not _takes_token_types(model):
            raise CommandError(f"--token-type-ids does not apply: {options.model} takes none")
        inputs["token_type_ids"] = encoded.get("token_type_ids", encoded["input_ids"] * 0)
    elif _tells_texts_apart(model):
        if tokenizer is None:
            warnings.append(_NO_TOKENIZER)
        else:
            separator = separator_of(tokenizer)

    model.config.use_cache = False
    distance, more_warnings = _quantize(model, tokenizer, options, text)
    with stage(f"exporting, for up to {max_tokens} tokens"):
        shapes = dict.fromkeys(inputs, sizes)
        program = torch.export.export(_Encoder(model, separator), (), inputs, dynamic_shapes=shapes)
    forward = Method(program, ((), inputs), lambda: model(**encoded))
    return Exported({"forward": forward}, warnings + more_warnings, distance)


def _quantize(
    model: Any, tokenizer: Any, options: Namespace, text: str | None
) -> tuple[Result | None, list[str]]:
    """Returns the distance from the float model, and warnings."""
    if is_quantized(model):
        return None, []
    if tokenizer is None:
        length = length_bound(model, None, 16, "")
        held_out, kind = {"input_ids": random_tokens(model, 16, length)}, "rows of random tokens"
    else:
        held_out, kind = held_out_batch(model, tokenizer), "held-out passages"

    def calibration() -> Any:
        has_text = tokenizer is not None or text is not None
        return recipes.calibration_tokens(model, tokenizer, text) if has_text else None

    expected = tree_leaves(model(**held_out))[0]
    warnings = quantize(model, options, calibration)
    distance = cosine_distance(expected, tree_leaves(model(**held_out))[0])
    distance["inputs"] = f"{len(expected)} {kind}"
    return distance, warnings + warnings_about(distance, options)


def _takes_token_types(model: Any) -> bool:
    return "token_type_ids" in inspect.signature(model.forward).parameters


def _tells_texts_apart(model: Any) -> bool:
    return _takes_token_types(model) and getattr(model.config, "type_vocab_size", 2) > 1


def _encoded_example(model: Any, tokenizer: Any, batch: int, max_tokens: int) -> dict[str, Tensor]:
    """A pair of texts, as far as it fits."""
    if tokenizer is None:
        tokens = random_tokens(model, batch, min(max_tokens, 16))
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    encoded = tokenizer(QUESTION, ANSWER, return_attention_mask=True)
    if not _tells_texts_apart(model):
        encoded.pop("token_type_ids", None)
    return {name: torch.tensor([row[:max_tokens]] * batch) for name, row in encoded.items()}
