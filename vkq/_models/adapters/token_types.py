"""Derives a text encoder's `token_type_ids` from its tokens, so that it needs no input for them.

tokens    [CLS] how big [SEP] very big [SEP] [PAD]
types       0    0   0    0     1   1    1     0
"""

from typing import Any

import torch

QUESTION = "How many people live in Berlin?"
ANSWER = "Berlin has about 3.7 million residents."


def token_types_of(tokens: torch.Tensor, mask: torch.Tensor, separator: int) -> torch.Tensor:
    is_separator = (tokens == separator).long()
    separators_before = is_separator.cumsum(-1) - is_separator
    return ((separators_before > 0) & (mask != 0)).long()


def separator_of(tokenizer: Any) -> int | None:
    """Returns the token that ends the first text, or None if all tokens have one type."""
    pair, single = tokenizer(QUESTION, ANSWER), tokenizer(QUESTION)
    if not any(pair.get("token_type_ids", ())):
        return None
    separator: int | None = tokenizer.sep_token_id
    if separator is None or not (_gives(separator, pair) and _gives(separator, single)):
        raise ValueError(
            "the tokenizer's token_type_ids do not follow from its separators: "
            "pass `token_type_ids=True`, which makes them a third input"
        )
    return separator


def _gives(separator: int, encoded: Any) -> bool:
    tokens = torch.tensor(encoded["input_ids"])
    derived = token_types_of(tokens, torch.ones_like(tokens), separator)
    return bool(derived.tolist() == encoded["token_type_ids"])
