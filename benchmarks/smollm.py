"""The language model of the benchmarks."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples.chat import MODEL

__all__ = ["CONTEXT", "MODEL", "PIECE", "pretrained", "tokenizer"]

CONTEXT = 2048
PIECE = 128  # tokens in one call


def pretrained() -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(MODEL)
