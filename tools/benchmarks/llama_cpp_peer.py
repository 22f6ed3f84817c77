"""SmolLM2 through llama.cpp's own programs."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tools.benchmarks import smollm
from tools.gguf_writer import as_type, write_gguf

# Without the first, it passes over a software driver. On one, matrix units may only slow it down.
_ANY_DEVICE = {"GGML_VK_VISIBLE_DEVICES": "0"}
_NO_MATRICES = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}


def write_model(path: Path, stored: str = "Q4_0") -> None:
    write_gguf(path, smollm.pretrained(), smollm.tokenizer(), as_type(stored))


def quantized_files(tools: Path, text: Path, types: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Beside the text, from which llama.cpp first works out an importance matrix."""

    def tool(name: str, *arguments: str | Path) -> None:
        subprocess.run([tools / name, *arguments], check=True, capture_output=True)

    floats, importance = text.with_name("float.gguf"), text.with_name("importance.gguf")
    write_model(floats, "F16")
    tool("llama-imatrix", "-m", floats, "-f", text, "-o", importance, "-c", "256", "-ngl", "0")
    for name in types:
        path = text.with_name(f"{name}.gguf")
        tool("llama-quantize", "--imatrix", importance, floats, path, name)
        yield name, path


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
