"""Runs the benchmarks and prints Markdown tables. The exit status is 1 if a target is missed."""

import argparse
import ctypes
import logging
import sys
import warnings
from pathlib import Path

import torch

import vkq
from tools.benchmarks import (
    accuracy,
    checks,
    conversions,
    embeddings,
    export_time,
    families,
    formats,
    generation,
    half_precision,
    linear,
    memory,
    networks,
    packed,
    recurrent,
    selection,
    speech,
    transformers,
    tuner,
)
from tools.benchmarks.measure import Run

SUITES = {
    "kernels": conversions.kernels,
    "execute": conversions.execute,
    "latency": conversions.latency,
    "scaling": conversions.scaling,
    "formats": formats.kernels,
    "packed": packed.layers,
    "recurrent": recurrent.layers,
    "lookups": embeddings.lookups,
    "ranges": embeddings.ranges,
    "linear": linear.layers,
    "minilm": transformers.minilm,
    "smollm": transformers.smollm,
    "accuracy": accuracy.language_model,
    "cosine": accuracy.encoder,
    "memory": memory.small_model,
    "large": memory.large_model,
    "half": half_precision.accuracy,
    "tuner": tuner.from_the_mobile_tuning,
    "convolutions": networks.convolutions,
    "networks": networks.whole,
    "whisper": speech.whisper,
    "transcripts": speech.transcripts,
    "families": families.answers,
    "experts": selection.experts,
    "topk": selection.topk,
    "generate": generation.overhead,
    "checks": checks.overhead,
    "export": export_time.exports,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--in-tree",
        type=Path,
        metavar="LIBRARY",
        help="a shared library that registers ExecuTorch's in-tree VulkanBackend",
    )
    parser.add_argument(
        "--llama-bench",
        type=Path,
        metavar="PROGRAM",
        help="llama.cpp's llama-bench, built with its Vulkan backend, beside its other programs",
    )
    parser.add_argument("--calls", type=int, default=21, help="timed calls of each contender")
    parser.add_argument(
        "--reuse",
        type=Path,
        metavar="FOLDER",
        help="keep whole models' .pte files here, and reuse them",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(sorted(unknown))}")
    if options.calls < 1:
        parser.error("--calls must be at least 1")
    if options.llama_bench and not options.llama_bench.is_file():
        parser.error(f"--llama-bench: {options.llama_bench} is not a file")
    try:
        if options.in_tree:
            ctypes.CDLL(str(options.in_tree.resolve()))
        print(f"device: {vkq.selected_device()}")
    except (OSError, RuntimeError) as error:
        parser.error(str(error))

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # After copying a result, PyTorch's idle threads spin on the cores that a software driver needs.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    run = Run(options.calls, options.in_tree, options.reuse, options.llama_bench)
    with torch.no_grad():
        for name in options.suites or SUITES:
            SUITES[name](run)
    print(f"\nmissed: {', '.join(run.missed) or 'none'}")
    return int(bool(run.missed))


if __name__ == "__main__":
    sys.exit(main())
