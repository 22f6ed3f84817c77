"""Which layers `quantize` takes, and why it leaves the others in float."""

import logging

import torch
from torch import nn
from torch.nn import Module

from vkq._quantize.layers import holds_codes, obstacle_in

CONVOLUTIONS = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)
_RECURRENT_WEIGHTS = ("weight_ih", "weight_hh", "weight_hr")
_NOT_ASKED = "it was not asked for"
_MOST_LOGGED = 5

_log = logging.getLogger("vkq")


def weight_names(layer: Module) -> list[str]:
    """Returns those of a kind of layer that can be quantized, whether or not this one can."""
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        held = [*layer._parameters, *getattr(layer, "parametrizations", ())]
        return [name for name in held if name.startswith(_RECURRENT_WEIGHTS)]
    is_known = isinstance(layer, (nn.Linear, nn.Embedding, nn.EmbeddingBag, *CONVOLUTIONS))
    return ["weight"] if is_known else []


def quantizable_layers(model: Module) -> dict[str, Module]:
    return {name: layer for name, layer in model.named_modules() if _obstacle(layer) is None}


def _obstacle(layer: Module) -> str | None:
    names = weight_names(layer)
    if not names:
        return f"vkq quantizes no weight of a {type(layer).__name__}"
    obstacles = [obstacle_in(layer, name) for name in names]
    if isinstance(layer, nn.EmbeddingBag) and not any(obstacles):
        is_plain = type(layer) is nn.EmbeddingBag and layer.weight.dtype == torch.float32
        return None if is_plain else "only a plain EmbeddingBag in float32 has a quantized form"
    return obstacles[0] if all(obstacles) else None


def quantizable_weights(layer: Module) -> list[str]:
    """An LSTM with one input, for example, has only some."""
    return [name for name in weight_names(layer) if obstacle_in(layer, name) is None]


def left_in_float(model: Module) -> dict[str, str]:
    """Lists the modules that still have a float weight after `quantize`.

    Biases, and other parameters of one dimension, always stay in float and are not listed.

    Args:
        model: A model that `quantize` has changed.

    Returns:
        The reason for each, by its dotted name.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Linear(64, 8), torch.nn.Bilinear(8, 8, 2))
        >>> print(recipes.left_in_float(recipes.quantize(model, "8w")))
    """
    found = {}
    for name, layer in model.named_modules():
        if "parametrizations" not in name.split(".") and _has_float_weight(layer):
            found[name] = _reason(layer)
    return found


def _reason(layer: Module) -> str:
    floats = [name for name in weight_names(layer) if not holds_codes(layer, name)]
    if floats and not quantizable_weights(layer):
        return str(obstacle_in(layer, floats[0]))
    if weight_names(layer) and not floats:
        return "it has a further weight, which is no part of that kind of layer"
    return _obstacle(layer) or _NOT_ASKED


def _has_float_weight(layer: Module) -> bool:
    weights = list(layer.parameters(recurse=False))
    for name, computed in getattr(layer, "parametrizations", {}).items():
        weights += [] if holds_codes(layer, name) else computed.parameters()
    plain = (each for each in weights if type(each) is nn.Parameter)  # and not one of torchao's
    return any(each.is_floating_point() and each.dim() > 1 for each in plain)


def log_floats(model: Module, is_surprise: bool) -> None:
    """Tells of the layers that could not be quantized, as a warning if nothing was filtered."""
    reasons = [
        f"{n or 'the model'} ({why})"
        for n, why in left_in_float(model).items()
        if why != _NOT_ASKED
    ]
    if reasons:
        more = f"; and {len(reasons) - _MOST_LOGGED} more" * (len(reasons) > _MOST_LOGGED)
        level = logging.WARNING if is_surprise else logging.INFO
        _log.log(level, "left in float: %s%s", "; ".join(reasons[:_MOST_LOGGED]), more)
