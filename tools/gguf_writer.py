"""Writes a Llama, a Qwen3-MoE or a Gemma 3 as a GGUF file, for the tests and for llama.cpp."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy.typing as npt

# From a matrix's name in the file and its floats, to its stored data and their type.
Encode: TypeAlias = Callable[[str, npt.NDArray[Any]], tuple[npt.NDArray[Any], Any]]

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
}


def as_type(name: str) -> Encode:
    stored = gguf.GGMLQuantizationType[name]
    return lambda _, values: (gguf.quantize(values, stored), stored)


def write_gguf(
    path: Path, model: Any, tokenizer: Any, encode: Encode, keys: Mapping[str, Any] | None = None
) -> None:
    """`keys` are further ones, in whose names "{arch}" stands for the architecture."""
    config, architecture = model.config, _ARCHITECTURES[model.config.model_type]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    if architecture == gguf.MODEL_ARCH.GEMMA3:
        writer.add_sliding_window(config.sliding_window)
    if architecture == gguf.MODEL_ARCH.QWEN3MOE:
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    for name, value in (keys or {}).items():
        writer.add_key_value(name.format(arch=writer.arch), value, _value_type(value))
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    _add_tokenizer(writer, tokenizer)
    for name, values in _tensors(model, architecture):
        is_weight = values.dim() > 1 and "ffn_gate_inp" not in name  # a router stays in float
        data, kind = encode(name, values.numpy()) if is_weight else (values.numpy(), None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _value_type(value: Any) -> Any:
    is_count = isinstance(value, int) and not isinstance(value, bool)
    return gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)


def _tensors(model: Any, architecture: Any) -> Iterator[tuple[str, Any]]:
    """Yields the weights as llama.cpp names and arranges them."""
    names = gguf.get_tensor_name_map(architecture, model.config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float()
        if ".experts." in name:
            parts = ["gate", "up"] if "gate_up" in name else ["down"]
            for part, each in zip(parts, values.chunk(len(parts), 1), strict=True):
                yield f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", each.contiguous()
            continue
        if architecture == gguf.MODEL_ARCH.LLAMA and re.search(r"[qk]_proj\.weight", name):
            # llama.cpp rotates neighbouring pairs, where transformers pairs a head's two halves.
            halves = values.unflatten(0, (-1, 2, model.config.head_dim // 2))
            values = halves.transpose(1, 2).flatten(0, 2)
        if architecture == gguf.MODEL_ARCH.GEMMA3 and "norm" in name:
            values = values + 1
        yield names.get_name(name, [".weight", ".bias"]), values


def _add_tokenizer(writer: Any, tokenizer: Any) -> None:
    """A byte-level one, as SmolLM2's is."""
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    special, kinds = tokenizer.added_tokens_decoder, gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(tokens))]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)
