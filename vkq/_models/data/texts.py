"""Batches of tokens to calibrate a model on, and others to judge it on."""

import inspect
import re
from copy import deepcopy
from importlib import resources
from math import ceil
from typing import Any, TypeAlias

import torch
from torch import Tensor

from vkq._models.data.sampling import own_writing
from vkq._progress import Progress

Tokens: TypeAlias = dict[str, Tensor]  # a model's keyword arguments, all [windows, length]

_MOST_TOKENS = 8192  # they pass through the model together
_MOST_CHARACTERS = 1 << 18  # that are worth tokenizing to find so many
_EXCERPTS = 32
_DECODER_WINDOW, _ENCODER_WINDOW = 192, 48
_DECODER_TOKENS = 3072  # unless the user gives more
_OWN_TEXTS, _CALIBRATION_WINDOW = 12, 96
_MOST_SOURCES = 96  # the model writes an answer to each
_HELD_OUT_TOKENS = 1024


def calibration_tokens(
    model: Any, tokenizer: Any, text: str | None = None, *, progress: Progress | None = None
) -> Tokens:
    """Makes a batch on which `quantize` can calibrate a transformers text model.

    Args:
        text: With none, the model gets one that ships with vkq. A language model adds its own.
        progress: Is called while the model writes, with the work done and its total.

    Returns:
        The model's keyword arguments.

    Raises:
        ValueError: The text has no tokens, or some that the model lacks.
    """
    if not writes_alone(model):
        text = _shipped("calibration.txt") if text is None else text
        return _windows(model, tokenizer, text, _MOST_TOKENS)
    length = min(_window_length(model), _CALIBRATION_WINDOW)
    rows = [] if text is None else [_windows(model, tokenizer, text, _MOST_TOKENS, length)]
    # A short text shows too little, and would make the model worse on other kinds.
    lacking = _DECODER_TOKENS // _CALIBRATION_WINDOW - sum(len(r["input_ids"]) for r in rows)
    if tokenizer is not None and lacking > _OWN_TEXTS:  # writing is slower than reading
        most_tokens = (lacking - _OWN_TEXTS) * length
        rows.append(_windows(model, tokenizer, _shipped("calibration.txt"), most_tokens, length))
        lacking = _OWN_TEXTS
    if lacking > 0:
        rows.append({"input_ids": own_writing(model, tokenizer, (lacking, length), progress)})
    return {"input_ids": torch.cat([each["input_ids"] for each in rows])}


def source_batch(model: Any, tokenizer: Any, text: str | None) -> Tensor:
    """Returns tokens to calibrate the encoder of an encoder-decoder on."""
    return calibration_tokens(model, tokenizer, text)["input_ids"][:_MOST_SOURCES]


def writes_alone(model: Any) -> bool:
    """Returns whether it is a decoder with no encoder. XLM's one class may also fill masks."""
    is_causal = getattr(model.config, "causal", True)
    return bool(model.can_generate() and is_causal and not model.config.is_encoder_decoder)


def held_out_batch(model: Any, tokenizer: Any) -> Tokens:
    return _windows(model, tokenizer, _shipped("held_out.txt"), _HELD_OUT_TOKENS)


def held_out_texts() -> list[str]:
    """Returns sentences, and short phrases of others, which quantization moves more."""
    sentences = re.split(r"(?<=[a-z][.?])\s+", _shipped("held_out.txt").strip())
    phrases = (" ".join(each.split()[-2 - i % 7 :]) for i, each in enumerate(sentences))
    return list(dict.fromkeys([*sentences[::2], *phrases]))


def held_out_inputs(model: Any, tokenizer: Any, most_tokens: int, pairs: bool) -> list[Tokens]:
    """Returns the keywords of one call for each of those texts, or for random tokens.

    With `pairs`, a query goes with each text: a part of that text, or of the one before.
    """
    if tokenizer is None:
        rows = random_tokens(model, 16, min(most_tokens, 16))
        return [{"input_ids": row, "attention_mask": torch.ones_like(row)} for row in rows.split(1)]
    texts = held_out_texts()
    queries = [" ".join(texts[i - i % 2].split()[:6]) for i in range(len(texts))]
    calls = zip(queries, texts, strict=True) if pairs else zip(texts)
    settings = {"truncation": True, "max_length": most_tokens, "return_attention_mask": True}
    # A copy, since truncating changes what a tokenizer saves.
    tokenize, keywords = deepcopy(tokenizer), inspect.signature(model.forward).parameters
    encoded = [tokenize(*each, **settings, return_tensors="pt") for each in calls]
    for each in encoded:
        _check_vocabulary(model, each["input_ids"])
    return [{name: row for name, row in each.items() if name in keywords} for each in encoded]


def _check_vocabulary(model: Any, tokens: Tensor) -> None:
    if tokens.max() >= model.config.get_text_config().vocab_size:
        raise ValueError("the tokenizer gives tokens that the model does not have")


def random_tokens(model: Any, batch: int, length: int) -> Tensor:
    vocabulary = model.config.get_text_config().vocab_size
    tokens = torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))
    end = getattr(model.config, "eos_token_id", None)
    if model.config.is_encoder_decoder and isinstance(end, int):  # BART classifies by this token
        tokens = tokens.masked_fill(tokens == end, (end + 1) % vocabulary)
        tokens[:, -1] = end
    return tokens


def _shipped(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _window_length(model: Any) -> int:
    wanted = _DECODER_WINDOW if writes_alone(model) else _ENCODER_WINDOW
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return min(wanted, positions - 2) if positions else wanted  # RoBERTa's first two are padding


def _windows(
    model: Any, tokenizer: Any, text: str, most_tokens: int, window: int | None = None
) -> Tokens:
    """Cuts the text into equal windows, so that none is padded. Each gets the special tokens."""
    if tokenizer is None:
        raise ValueError("text needs the model's tokenizer, and it has none")
    tokens = tokenizer(_excerpts(text), add_special_tokens=False, verbose=False)["input_ids"]
    if not tokens:
        raise ValueError("the text has no tokens")
    before, after = _special_tokens(tokenizer)
    window = window or _window_length(model)
    length = max(window - len(before) - len(after), 1)
    count = min(ceil(len(tokens) / length), most_tokens // window)
    tokens *= ceil(length / len(tokens))  # a text too short for one window is repeated
    starts = torch.linspace(0, len(tokens) - length, count).long().tolist()
    rows = [before + tokens[start : start + length] + after for start in starts]
    batch = {"input_ids": torch.tensor(rows)}
    _check_vocabulary(model, batch["input_ids"])
    if "attention_mask" in inspect.signature(model.forward).parameters:
        batch["attention_mask"] = torch.ones_like(batch["input_ids"])
    return batch


def _excerpts(text: str) -> str:
    """Returns a short text whole, and pieces from all over a long one."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    starts = range(0, len(text), len(text) // _EXCERPTS)
    return "\n".join(text[start : start + _MOST_CHARACTERS // _EXCERPTS] for start in starts)


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Returns what the tokenizer puts before a text and after it, such as [CLS] and [SEP]."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    tokens, special = encoded["input_ids"], encoded["special_tokens_mask"]
    first = special.index(0) if 0 in special else len(special)
    return tokens[:first], tokens[first + special.count(0) :]
