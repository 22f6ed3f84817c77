"""SmolLM2 in Q4_0 on llama.cpp's Vulkan backend, through its own llama-bench."""

import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any

import gguf

from examples.chat import CONTEXT, pretrained

# Without the first, it passes over a software driver. On one, matrix units may only slow it down.
_ANY_DEVICE = {"GGML_VK_VISIBLE_DEVICES": "0"}
_NO_MATRICES = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}


def write_model(path: Path) -> None:
    """With no tokenizer, and rotary pairs that are not reordered: this is only for timing."""
    model = pretrained()
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    q4_0 = gguf.GGMLQuantizationType.Q4_0
    for name, parameter in model.named_parameters():
        stored, values = names.get_name(name, [".weight"]), parameter.detach().float().numpy()
        if values.ndim == 2:
            writer.add_tensor(stored, gguf.quantize(values, q4_0), raw_dtype=q4_0)
        else:
            writer.add_tensor(stored, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def milliseconds(llama_bench: Path, model: Path, start: int, count: int, calls: int) -> float:
    """The median for so many tokens after `start`, with whichever of its settings is fastest."""
    prompt, generated = (count, 0) if count > 1 else (0, 1)
    flags = f"-p {prompt} -n {generated} -d {start} -r {calls} -ngl 99 -fa 0,1 -o json"
    medians = []
    for variables in (_ANY_DEVICE, _ANY_DEVICE | _NO_MATRICES):
        command: list[str | Path] = [llama_bench, "-m", model, *flags.split()]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"llama-bench failed:\n{done.stderr[-2000:]}")
        results: list[Any] = json.loads(done.stdout)
        if not all("Vulkan" in each["backends"] and each["gpu_info"] for each in results):
            raise RuntimeError("llama-bench found no Vulkan device, and would time its CPU backend")
        medians += [statistics.median(each["samples_ns"]) / 1e6 for each in results]
    return float(min(medians))
