"""Rounds a model's activations as a file with `precision="fp16"` does, so that it is measured."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from transformers.modeling_layers import GradientCheckpointingLayer

# The last is any transformer's block, whose result is the residual stream.
_STORING = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, GradientCheckpointingLayer)
_LARGEST = torch.finfo(torch.half).max
_MASKED = 1e30  # a mask's "minus infinity", which blocks may hand on


@contextmanager
def in_half_precision(model: nn.Module) -> Iterator[dict[str, float]]:
    """Yields a dictionary that gets the greatest value of each layer that saturates."""
    saturated: dict[str, float] = {}
    names = {layer: name for name, layer in model.named_modules() if isinstance(layer, _STORING)}

    def round_result(layer: nn.Module, _args: Any, result: Any) -> Any:
        def rounded(values: Tensor) -> Tensor:
            if not values.is_floating_point() or values.numel() == 0:
                return values
            is_mask = values.abs() > _MASKED
            if (greatest := float(values.masked_fill(is_mask, 0).abs().max())) > _LARGEST:
                saturated[names[layer]] = max(saturated.get(names[layer], 0), greatest)
            return torch.where(is_mask, values, values.clamp(-_LARGEST, _LARGEST).half())

        return tree_map_only(Tensor, rounded, result)

    with ExitStack() as undo:
        for layer in names:
            undo.enter_context(layer.register_forward_hook(round_result))
        yield saturated
