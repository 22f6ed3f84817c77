"""Makes a model obey every key of its GGUF file, or refuses the key by name.

transformers reads only the keys that give most models their shape, and passes over the others.
"""

from collections.abc import Mapping
from typing import Any

import torch
from transformers.integrations.ggml import GGUF_CONFIG_MAPPING
from transformers.integrations.gguf import GGUF_CONFIG_ARCHS

# A key, without its architecture, and the names that configurations have for it.
_ATTRIBUTES = {
    "attention.key_length": ("global_head_dim", "head_dim"),
    "attention.key_length_swa": ("head_dim",),
    "attention.sliding_window": ("sliding_window",),
    "attention.shared_kv_layers": ("num_kv_shared_layers",),
    "attention.layer_norm_epsilon": ("layer_norm_epsilon", "layer_norm_eps", "norm_eps"),
    "attn_logit_softcapping": ("attn_logit_softcapping",),
    "final_logit_softcapping": ("final_logit_softcapping",),
    "embedding_length_per_layer_input": ("hidden_size_per_layer_input",),
    "expert_feed_forward_length": ("moe_intermediate_size",),
    "expert_shared_feed_forward_length": ("shared_expert_intermediate_size",),
    "expert_weights_norm": ("norm_topk_prob",),
}
# With one of these values, a key changes nothing.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "attention.causal": (True,),
    "attention.sliding_window": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.clamp_kqv": (0,),
    "attention.head_count": (0,),
    "expert_count": (0,),
    "expert_shared_feed_forward_length": (0,),
    "expert_shared_count": (0,),
    "expert_used_count": (0,),
    "expert_group_count": (0, 1),
    "expert_group_used_count": (0, 1),
    "nextn_predict_layers": (0,),
    "ssm.dt_b_c_rms": (False,),
    "rope.scaling.attn_factor": (1,),
    "rope.scaling.finetuned": (False, True),
}
# A tensor's shape says the same, so the weights would not load if the model disagreed.
_SHAPES = {
    *("vocab_size", "embedding_length", "feed_forward_length", "expert_feed_forward_length"),
    *("attention.head_count_kv", "attention.key_length", "attention.value_length"),
    *(
        "attention.value_length_swa",
        "context_length",
        "tensor_data_layout",
        "use_parallel_residual",
    ),
}
# What transformers reads for the architectures that have a function of their own there.
_OF_HYBRIDS = {
    *("block_count", "attention.head_count", "attention.layer_norm_rms_epsilon", "rope.freq_base"),
    *("ssm.conv_kernel", "ssm.state_size", "ssm.group_count", "ssm.time_step_rank"),
    *("ssm.inner_size", "rope.dimension_sections", "full_attention_interval", "shortconv.l_cache"),
    *("nextn_predict_layers", "expert_count", "expert_used_count"),
}
_YARN = {
    "original_context_length": "original_max_position_embeddings",
    "yarn_beta_fast": "beta_fast",
    "yarn_beta_slow": "beta_slow",
}
# llama.cpp knows the largest Gemmas, which scale their queries otherwise, by their layers.
_LARGEST_GEMMAS = {"gemma2": 46, "gemma3": 62}


def obey_keys(config: Any, fields: Mapping[str, Any], tensors: Mapping[str, Any]) -> None:
    """Changes the configuration that transformers made of the file.

    Raises:
        ValueError: Names a key that the model cannot obey.
    """
    architecture = fields["general.architecture"]
    prefix = f"{architecture}."
    keys = {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}
    _set_attributes(config, keys)
    if getattr(config, "rope_parameters", None):
        _set_rope(config, keys, tensors)
    if architecture in _LARGEST_GEMMAS:
        is_largest = config.num_hidden_layers == _LARGEST_GEMMAS[architecture]
        shared_width = config.hidden_size // config.num_attention_heads
        config.query_pre_attn_scalar = shared_width if is_largest else config.head_dim

    mapping = GGUF_CONFIG_MAPPING.get(config.model_type.removesuffix("_text"), {})
    read = _OF_HYBRIDS if architecture in GGUF_CONFIG_ARCHS else set(mapping)
    for key, value in keys.items():
        if key not in read | _SHAPES and value not in _NEUTRAL.get(key, ()):
            raise ValueError(f"vkq cannot obey the GGUF key {prefix}{key}, which is {value}")


def _set_attributes(config: Any, keys: dict[str, Any]) -> None:
    """Takes the keys that it obeys out of `keys`, as the functions below do."""
    for key, names in _ATTRIBUTES.items():
        name = next((each for each in names if hasattr(config, each)), None)
        if name and key in keys and keys[key] not in _NEUTRAL.get(key, ()):
            setattr(config, name, keys.pop(key))
    pattern = keys.get("attention.sliding_window_pattern")
    if pattern and getattr(config, "layer_types", None):
        if isinstance(pattern, int):  # each so many layers, one attends to everything
            pattern = [(i + 1) % pattern for i in range(config.num_hidden_layers)]
        config.layer_types = ["sliding_attention" if each else "full_attention" for each in pattern]
        del keys["attention.sliding_window_pattern"]


def _set_rope(config: Any, keys: dict[str, Any], tensors: Mapping[str, Any]) -> None:
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    if sliding := config.rope_parameters.get("sliding_attention"):
        sliding["rope_theta"] = keys.pop("rope.freq_base_swa", sliding["rope_theta"])
        keys.pop("rope.dimension_count_swa", None)
    rope["rope_theta"] = keys.pop("rope.freq_base", rope["rope_theta"])
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if (rotated := keys.pop("rope.dimension_count", width)) < width:
        rope["partial_rotary_factor"] = rotated / width

    if "rope_factors_short.weight" in tensors:
        rope |= _longrope(config, keys, tensors)
        return
    kind = keys.get("rope.scaling.type", "linear")
    if kind not in ("none", "linear", "yarn"):
        return
    keys.pop("rope.scaling.type", None)
    factor = keys.pop("rope.scaling.factor", None) or keys.pop("rope.scale_linear", None) or 1.0
    yarn = {new: keys.pop(f"rope.scaling.{old}", None) for old, new in _YARN.items()}
    if kind != "none" and factor != 1:
        rope |= {"rope_type": kind, "factor": factor}
        if kind == "yarn":
            rope["original_max_position_embeddings"] = config.max_position_embeddings
            rope |= {name: value for name, value in yarn.items() if value}


def _longrope(config: Any, keys: dict[str, Any], tensors: Mapping[str, Any]) -> dict[str, Any]:
    trained = keys.pop("rope.scaling.original_context_length", config.max_position_embeddings)
    config.original_max_position_embeddings = trained
    if keys.get("rope.scaling.type") in ("longrope", "none"):
        del keys["rope.scaling.type"]
    return {
        "rope_type": "longrope",
        "original_max_position_embeddings": trained,
        "attention_factor": keys.pop("rope.scaling.attn_factor", 1.0),
        "short_factor": tensors["rope_factors_short.weight"].data.tolist(),
        "long_factor": tensors["rope_factors_long.weight"].data.tolist(),
    }


def obey_rope_tensor(model: Any, fields: Mapping[str, Any], tensors: Mapping[str, Any]) -> None:
    """Stretches the rotary frequencies as Llama 3's files ask, and checks their number."""
    buffers = {name.rpartition(".")[2]: each for name, each in model.named_buffers()}
    frequencies = buffers.get("full_attention_inv_freq", buffers.get("inv_freq"))
    key = f"{fields['general.architecture']}.rope.dimension_count"
    if frequencies is None:
        return
    if fields.get(key, 2 * len(frequencies)) != 2 * len(frequencies):
        raise ValueError(f"vkq cannot obey the GGUF key {key}, which is {fields[key]}")
    if "rope_freqs.weight" in tensors:
        frequencies /= torch.tensor(tensors["rope_freqs.weight"].data)
