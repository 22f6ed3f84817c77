"""Builds a tiny random model of an architecture, from transformers' default configuration."""

import copy
import dataclasses
import inspect
import math
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import FEATURE_EXTRACTOR_MAPPING, PreTrainedConfig

from tools.sweep.architectures import TEXT_DECODERS, Architecture
from tools.sweep.own_settings import OWN_SETTINGS
from tools.sweep.sizes import LAYER_COUNTS, SIZES, VOCABULARY
from vkq._models.data.audio import AUDIO_INPUTS

_MOST_PARAMETERS = 60_000_000
_FEWEST_LAYERS = 2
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
    config = _tiny_config(model_class.config_class, None, own)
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


def _tiny_config(config_class: Any, default: Any, wanted: dict[str, Any]) -> Any:
    """`default` is the configuration that a larger one holds, if this is such a part."""
    fields = {each.name for each in dataclasses.fields(config_class)}
    own = copy.deepcopy(OWN_SETTINGS.get(config_class.model_type, {})) | wanted
    settings = {} if default is None else _set_by_owner(default, fields)
    default = default or config_class()
    for name, value in vars(default).items():
        if isinstance(value, PreTrainedConfig) and "model_type" not in own.get(name, {}):
            part = _tiny_config(type(value), value, own.pop(name, {}))
            settings[name] = part.to_dict() | {"model_type": part.model_type}
    settings |= _small_sizes(default, fields) | _few_layers(default, fields)
    if "out_indices" in settings and "num_hidden_layers" in fields:  # each result needs a layer
        count = len(settings["out_indices"])
        settings |= {"num_hidden_layers": count, "out_indices": list(range(1, count + 1))}
    return config_class(**settings | own)


def _set_by_owner(part: Any, fields: set[str]) -> dict[str, Any]:
    """Returns what a larger model has chosen for this part, such as a backbone's results."""
    flags = {name: value for name, value in vars(part).items() if isinstance(value, bool | str)}
    chosen = {name: value for name, value in flags.items() if name in fields}
    return chosen | ({"out_indices": part.out_indices} if "_out_indices" in vars(part) else {})


def _small_sizes(default: Any, fields: set[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    free_token = VOCABULARY
    for name, value in vars(default).items():
        if name not in fields:
            continue
        if name in SIZES and type(value) is int and value > 0:
            settings[name] = min(SIZES[name], value)
        elif name == "pad_token_id" and value is None:
            settings[name] = 0  # a classifier finds the end of each text by it
        elif name.endswith(("token_id", "token_index")) and value is not None:
            if not isinstance(value, int) or value >= VOCABULARY:
                settings[name] = free_token = free_token - 1
        elif name in ("depths", "block_sizes", "stage_num_blocks", "n_attn_blocks"):
            settings[name] = [min(each, _FEWEST_LAYERS) for each in value]
        elif name in ("conv_dim", "neck_hidden_sizes", "post_process_channels"):
            settings[name] = [32] * len(value)
        elif name == "decoder_in_channels":
            settings[name] = [SIZES["encoder_hidden_dim"]] * len(value)
    heads = [vars(default).get(f"num_{each}_heads") for each in ("attention", "key_value")]
    if heads[0] == heads[1] and "num_key_value_heads" in settings:  # as latent attention needs
        settings["num_key_value_heads"] = settings["num_attention_heads"]
    return settings


def _few_layers(default: Any, fields: set[str]) -> dict[str, Any]:
    """Keeps one layer of each kind, such as a sliding and a full attention."""
    counts = [n for n in LAYER_COUNTS if n in fields and type(vars(default).get(n)) is int]
    if not counts:
        return {}
    count = getattr(default, counts[0])
    by_layer = {
        name: value
        for name, value in vars(default).items()
        if name in fields and isinstance(value, list | tuple) and len(value) == count
    }
    numbered = {name for name, value in by_layer.items() if list(value) == list(range(count))}
    by_layer = {name: value for name, value in by_layer.items() if name not in numbered}
    kinds = [repr([each[i] for each in by_layer.values()]) for i in range(count)]
    kept = sorted({kinds.index(kind) for kind in kinds} | {0})
    kept += [kept[-1]] * (min(_FEWEST_LAYERS, count) - len(kept))
    lists = {name: [value[i] for i in kept] for name, value in by_layer.items()}
    lists |= {name: list(range(len(kept))) for name in numbered}
    return dict.fromkeys(counts, len(kept)) | lists


@torch.no_grad()
def _randomize(model: torch.nn.Module) -> None:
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
            layer.weight *= 4
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.running_mean.normal_(std=0.1)
            layer.running_var.uniform_(0.8, 1.2)


def _ternary(like: Tensor) -> Tensor:
    """Returns weights that roughly keep the size of a layer's input."""
    inputs = like.shape[-1] if like.dim() == 3 and like.shape[-1] > 16 else like[0].numel()
    exponent = round(math.log2(1 / math.sqrt(inputs) / _EXACT_STEP))
    return torch.randint_like(like, -1, 2) * _EXACT_STEP * 2.0**exponent
