"""The bounds of a model's inputs, from the options and from what the model can take."""

import inspect
from typing import Any, NamedTuple

from torch.export import Dim

WINDOWS = ("sliding_window", "attention_chunk_size")  # a configuration's names for them
_BUDGETS = ("index_topk", "token_budget")  # an indexer's names for its number of keys
_TRAINED_LENGTH = "original_max_position_embeddings"


def length_bound(model: Any, given: int | None, default: int, option: str) -> int:
    """Returns the given length or the default one, within the positions that the model has."""
    config = model.config.get_text_config(decoder=True) if model.can_generate() else model.config
    names = "max_position_embeddings", "max_target_positions", "max_seq_len"
    stated = (getattr(config, each, None) or 0 for each in names)
    limit: int = next((each for each in stated if each > 0), given or default)
    for name, layer in model.named_modules():
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limit -= layer.padding_idx + 1  # RoBERTa counts its positions from there
    if given is not None and given > limit:
        raise ValueError(f"`{option}` is {given}, and the model has only {limit} positions")
    return given or min(default, limit)


class ContextLimit(NamedTuple):
    tokens: int
    cause: str  # follows the model's name in a message


def context_limit(model: Any) -> ContextLimit | None:
    """Returns the length beyond which a decoder's cache would give other logits than the model."""
    limits = []
    if change := _rope_change(model):
        cause = f"changes its rope factors after {change} tokens, for the earlier tokens too"
        limits.append(ContextLimit(change, f"{cause}, which a KV cache cannot follow"))
    if budget := key_budget(model):
        cause = f"attends to only some tokens after the first {budget}, which vkq does not support"
        limits.append(ContextLimit(budget, cause))
    return min(limits, default=None)


def key_budget(model: Any) -> int | None:
    """Returns how many keys a query may see, if the model has indexers with their own cache."""
    indexers = [
        each
        for each in model.modules()
        if type(each).__name__.endswith("Indexer")
        and "cache" in inspect.signature(each.forward).parameters
    ]
    budgets = [getattr(each, name) for each in indexers for name in _BUDGETS if hasattr(each, name)]
    return min(budgets, default=None)


def _rope_change(model: Any) -> int | None:
    """Returns the length beyond which a decoder rotates all its keys by other factors, if any."""
    config, lengths = model.config.get_text_config(decoder=True), []
    for rope in _rope_settings(config):
        if rope.get("rope_type") == "longrope":
            lengths.append(rope[_TRAINED_LENGTH])
        elif rope.get("rope_type") == "dynamic":
            lengths.append(config.max_position_embeddings)
    return min(lengths, default=None)


def turning_points(model: Any) -> list[int]:
    """Returns the positions at which a decoder may change its ways, such as a window's end."""
    config = model.config.get_text_config(decoder=True)
    points = [
        getattr(config, name, None)
        for name in (*WINDOWS, "window_size", "index_topk", _TRAINED_LENGTH)
    ]
    points += [rope.get(_TRAINED_LENGTH) for rope in _rope_settings(config)]
    return [each for each in points if isinstance(each, int)]


def _rope_settings(config: Any) -> list[dict[str, Any]]:
    """Returns the model's one set of them, or that of each type of layer."""
    settings = getattr(config, "rope_parameters", None) or {}
    return [each for each in settings.values() if isinstance(each, dict)] or [settings]


def batch_size(max_batch: int | None) -> tuple[int, dict[int, Any]]:
    """Returns an example size, and the dynamic dimension. Export would fix a size of 1."""
    bound = max_batch or 1
    return (1, {}) if bound == 1 else (2, {0: Dim("batch", max=bound)})
