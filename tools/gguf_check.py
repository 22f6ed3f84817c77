"""Compares vkq's reading of GGUF files with llama.cpp's logits, on files that llama.cpp made."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tools.benchmarks import smollm
from tools.families import FAMILIES
from tools.gguf_writer import as_type, write_gguf
from vkq._models.checkpoints.loading import load_checkpoint

_PROMPT = "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods."
_TOLERANCE = 0.04  # llama.cpp rounds each layer's inputs to 8 bits

_LINEAR = {"{arch}.rope.scaling.type": "linear", "{arch}.rope.scaling.factor": 4.0}
_YARN = _LINEAR | {
    "{arch}.rope.scaling.type": "yarn",
    "{arch}.rope.scaling.original_context_length": 64,
}
_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "Llama": ("Llama", {}),
    "Llama, linear rope": ("Llama", _LINEAR),
    "Llama, a factor with no type": ("Llama", {"{arch}.rope.scaling.factor": 4.0}),
    "Llama, YaRN": ("Llama", _YARN),
    "Qwen3-MoE": ("Qwen3-MoE", {}),
    "Gemma 3": ("Gemma 3", {}),
    "Gemma 3, linear rope": ("Gemma 3", _LINEAR),
    "Gemma 3, capped logits": ("Gemma 3", {"{arch}.final_logit_softcapping": 1.0}),
}


def _tiny_model(family: str, vocabulary: int) -> Any:
    sizes = {"vocab_size": vocabulary, "head_dim": 32, "num_hidden_layers": 2}
    if family != "Gemma 3":
        more = {"norm_topk_prob": True} if family == "Qwen3-MoE" else {}
        return FAMILIES[family].tiny(**sizes | more)
    # Its sixth layer is the first that attends to everything.
    settings = FAMILIES["Llama"].settings | sizes | {"num_hidden_layers": 6, "sliding_window": 8}
    return transformers.Gemma3ForCausalLM(transformers.Gemma3TextConfig(**settings))


def _run(programs: Path, name: str, *arguments: str | Path) -> None:
    subprocess.run([programs / name, *arguments], check=True, capture_output=True)


def _error(programs: Path, folder: Path, family: str, keys: dict[str, Any]) -> float:
    """Returns the relative error of the last token's logits, for a quantized file in two parts."""
    tokenizer = smollm.tokenizer()
    floats, whole = folder / "floats.gguf", folder / "whole.gguf"
    write_gguf(floats, _tiny_model(family, len(tokenizer)), tokenizer, as_type("F32"), keys)
    _run(programs, "llama-quantize", "--pure", floats, whole, "Q8_0")
    _run(programs, "llama-gguf-split", "--split-max-tensors", "12", whole, folder / "model")
    first = min(folder.glob("model-*.gguf"))

    saving = "--save-logits", "--logits-output-dir", folder / "logits"
    _run(programs, "llama-debug", "-m", first, "-p", _PROMPT, "-ngl", "0", *saving)
    tokens_file, logits_file = sorted((folder / "logits").glob("*.bin"))
    expected = torch.from_numpy(np.fromfile(logits_file, np.float32))
    tokens = torch.from_numpy(np.fromfile(tokens_file, np.int32)).long()
    with torch.no_grad():
        actual = load_checkpoint(str(first)).model(tokens[None]).logits[0, -1]
    return float((actual - expected).norm() / expected.norm())


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gguf", description=__doc__)
    parser.add_argument("programs", type=Path, metavar="FOLDER", help="that has llama-quantize")
    programs, errors = parser.parse_args().programs, []
    for name, case in _CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            errors.append(_error(programs, Path(folder), *case))
        print(f"{'pass' if errors[-1] < _TOLERANCE else 'FAIL'}  {errors[-1]:.4f}  {name}")
    return int(not all(each < _TOLERANCE for each in errors))


if __name__ == "__main__":
    sys.exit(main())
