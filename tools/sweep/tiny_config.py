"""Shrinks transformers' default configuration of an architecture."""

import copy
import dataclasses
from typing import Any

from transformers import PreTrainedConfig

from tools.sweep.own_settings import OWN_SETTINGS
from tools.sweep.sizes import LAYER_COUNTS, SIZES, VOCABULARY

_FEWEST_LAYERS = 2


def tiny_config(config_class: Any, default: Any, wanted: dict[str, Any]) -> Any:
    """`default` is the configuration that a larger one holds, if this is such a part."""
    fields = {each.name for each in dataclasses.fields(config_class)}
    own = copy.deepcopy(OWN_SETTINGS.get(config_class.model_type, {})) | wanted
    settings = {} if default is None else _set_by_owner(default, fields)
    default = default or config_class()
    for name, value in vars(default).items():
        if isinstance(value, PreTrainedConfig) and "model_type" not in own.get(name, {}):
            part = tiny_config(type(value), value, own.pop(name, {}))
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
