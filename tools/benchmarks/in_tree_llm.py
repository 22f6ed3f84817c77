"""A decoder for the in-tree backend, which needs ExecuTorch's own LLM exporter and model code."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from tools.benchmarks.smollm import CONTEXT, PIECE

_NAMES = {
    "model.": "",
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{letter}_proj": f"attention.w{letter}" for letter in "qkvo"},
    **{f"mlp.{n}_proj": f"feed_forward.w{i}" for i, n in enumerate(["gate", "down", "up"], 1)},
}


def _renamed(key: str) -> str:
    for old, new in _NAMES.items():
        key = key.replace(old, new)
    return key


def export(model: Any) -> bytes:
    """Takes a Llama of transformers. Rotary pairs are not reordered, so this is only for timing."""
    config = model.config
    shape = {
        "dim": config.hidden_size,
        "hidden_dim": config.intermediate_size,
        "n_heads": config.num_attention_heads,
        "n_kv_heads": config.num_key_value_heads,
        "n_layers": config.num_hidden_layers,
        "vocab_size": config.vocab_size,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shape.json").write_text(json.dumps(shape))
        torch.save(
            {_renamed(k): v.clone() for k, v in model.state_dict().items()}, f"{folder}/model.pt"
        )
        flags = (
            "--model smollm2 --params shape.json --checkpoint model.pt --output_name model.pte "
            "--vulkan --use_kv_cache --use_sdpa_with_kv_cache -qmode 8da4w --group_size 32 -E 4,32 "
            f"--max_seq_length {PIECE + 1} --max_context_length {CONTEXT}"
        )
        exporter = [sys.executable, "-m", "executorch.examples.models.llama.export_llama"]
        done = subprocess.run(
            [*exporter, *flags.split()], cwd=folder, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"ExecuTorch's LLM exporter failed:\n{done.stderr[-2000:]}")
        return Path(folder, "model.pte").read_bytes()
