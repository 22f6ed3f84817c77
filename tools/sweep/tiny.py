"""Builds a tiny random model of an architecture, from transformers' default configuration."""

import copy
import inspect
import math
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import FEATURE_EXTRACTOR_MAPPING

from tools.sweep.architectures import TEXT_DECODERS, Architecture
from tools.sweep.own_settings import OWN_SETTINGS
from tools.sweep.tiny_config import tiny_config
from vkq._models.data.audio import AUDIO_INPUTS

_MOST_PARAMETERS = 60_000_000
# A weight of plus or minus this, times a power of two, has an exact scale in 4 bits and in 8.
_EXACT_STEP = 3 * 7 * 127


def saved_tiny_model(architecture: Architecture, folder: Path) -> Any:
    """Saves a tiny model, and returns it as transformers loads it from there."""
    model = _tiny_model(architecture)
    model.save_pretrained(folder)
    if model.main_input_name in AUDIO_INPUTS and type(model.config) in FEATURE_EXTRACTOR_MAPPING:
        FEATURE_EXTRACTOR_MAPPING[type(model.config)]().save_pretrained(folder)
    model = type(model).from_pretrained(folder)
    _run_once(model)
    return model


def inexact_layers(model: Any) -> list[str]:
    """Returns those that loading has computed anew, such as a table of sines."""
    kinds = torch.nn.Linear | torch.nn.Embedding
    layers = ((name, each) for name, each in model.named_modules() if isinstance(each, kinds))
    return [name for name, layer in layers if len(layer.weight.unique()) > 3]


def _run_once(model: Any) -> None:
    """Shows that the tiny sizes fit each other, so that a later error is vkq's."""
    if hasattr(model, "get_text_features"):
        return
    if model.main_input_name == "input_ids":
        tokens = torch.arange(5, 16)[None]
        if isinstance(end := getattr(model.config, "eos_token_id", None), int):
            tokens[0, -1] = end
        answer = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
        model(tokens, **answer, use_cache=False)
    elif model.main_input_name == "pixel_values" and not model.can_generate():
        config = getattr(model.config, "vision_config", model.config)
        if (
            "spatial_shapes" not in inspect.signature(model.forward).parameters
        ):  # or it takes patches
            side = getattr(config, "image_size", None) or 224
            model(torch.randn(1, 3, *([side, side] if isinstance(side, int) else side)))


def _tiny_model(architecture: Architecture) -> Any:
    """Returns a model whose matrices are ternary, so that quantizing them loses nothing."""
    model_class = getattr(transformers, architecture.class_name)
    # BERT and its like are decoders only on request.
    flags = [each for each in ("is_decoder", "causal") if hasattr(model_class.config_class, each)]
    own = dict.fromkeys(flags, True) if architecture.group == TEXT_DECODERS else {}
    own |= OWN_SETTINGS.get(architecture.class_name, {})
    config = tiny_config(model_class.config_class, None, own)
    if config.is_encoder_decoder and getattr(config, "decoder_start_token_id", None) is None:
        config.decoder_start_token_id = 0
    with torch.device("meta"):
        count = model_class(copy.deepcopy(config)).num_parameters()
    if count > _MOST_PARAMETERS:
        raise ValueError(f"it has {count:,} parameters")
    torch.manual_seed(0)
    model = model_class(config).eval()
    _randomize(model)
    return model


@torch.no_grad()
def _randomize(model: Any) -> None:
    """Makes every weight matter. transformers starts many at 0, or too small to be seen."""
    for parameter in model.parameters():
        if not parameter.is_floating_point() or not parameter.numel():
            continue
        if parameter.dim() != 2 and parameter.squeeze().dim() < 2:
            parameter += 0.1 * torch.randn_like(parameter)
        else:
            parameter.copy_(_ternary(parameter))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Embedding):
            layer.weight.mul_(4)
        if getattr(layer, "running_mean", None) is not None:
            layer.running_mean.normal_(std=0.1)
            layer.running_var.uniform_(0.8, 1.2)


def _ternary(like: Tensor) -> Tensor:
    """Returns weights that roughly keep the size of a layer's input."""
    inputs = like.shape[-1] if like.dim() == 3 and like.shape[-1] > 16 else like[0].numel()
    exponent = round(math.log2(1 / math.sqrt(inputs) / _EXACT_STEP))
    return torch.randint_like(like, -1, 2) * _EXACT_STEP * 2.0**exponent
