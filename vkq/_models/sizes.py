"""The bounds of a model's inputs, from the flags and from what the model can take."""

from argparse import Namespace
from typing import Any

import torch
from torch.export import Dim

from vkq._cli.output import CommandError


def length_bound(model: Any, given: int | None, default: int, flag: str) -> int:
    config = model.config.get_text_config(decoder=True) if model.can_generate() else model.config
    names = "max_position_embeddings", "max_target_positions"
    limit: int = next(
        filter(None, (getattr(config, each, None) for each in names)), given or default
    )
    for name, layer in model.named_modules():
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limit -= layer.padding_idx + 1  # RoBERTa counts its positions from there
    if given is not None and given > limit:
        raise CommandError(f"{flag} is {given}, and the model has only {limit} positions")
    return given or min(default, limit)


def batch_size(options: Namespace) -> tuple[int, dict[int, Any]]:
    """An example size, and the dynamic dimension. Export would fix a size that is traced at 1."""
    bound = options.max_batch or 1
    return (1, {}) if bound == 1 else (2, {0: Dim("batch", max=bound)})


def random_tokens(model: Any, batch: int, length: int) -> torch.Tensor:
    vocabulary = model.get_input_embeddings().num_embeddings
    return torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))
