"""The bounds of a model's inputs, from the options and from what the model can take."""

from typing import Any

from torch.export import Dim


def length_bound(model: Any, given: int | None, default: int, option: str) -> int:
    """Returns the given length or the default one, within the positions that the model has."""
    config = model.config.get_text_config(decoder=True) if model.can_generate() else model.config
    names = "max_position_embeddings", "max_target_positions"
    limit: int = next(
        filter(None, (getattr(config, each, None) for each in names)), given or default
    )
    for name, layer in model.named_modules():
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limit -= layer.padding_idx + 1  # RoBERTa counts its positions from there
    if given is not None and given > limit:
        raise ValueError(f"`{option}` is {given}, and the model has only {limit} positions")
    return given or min(default, limit)


def batch_size(max_batch: int | None) -> tuple[int, dict[int, Any]]:
    """Returns an example size, and the dynamic dimension. Export would fix a size of 1."""
    bound = max_batch or 1
    return (1, {}) if bound == 1 else (2, {0: Dim("batch", max=bound)})
