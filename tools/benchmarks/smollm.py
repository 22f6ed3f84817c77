"""The language model of the benchmarks."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048
PIECE = 128  # tokens in one call


def pretrained() -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(MODEL)


def fill_cache(decoder: Callable[..., object], count: int) -> None:
    """Feeds made-up tokens, since a call must continue what the cache holds."""
    for start in range(0, count, PIECE):
        positions = torch.arange(start, min(start + PIECE, count))
        decoder(positions[None] + 100, positions)
