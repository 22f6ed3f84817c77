"""MiniLM and SmolLM2, at 8da4w."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel

import vkq
from examples import semantic_search
from tools.benchmarks import cold_start, in_tree_llm, llama_cpp_peer
from tools.benchmarks.measure import Run, alternate, cells, wall_clock
from tools.benchmarks.peers import execute_timer, load, lower_encoder
from tools.benchmarks.programs import code_bytes
from tools.benchmarks.smollm import PIECE, fill_cache, pretrained
from vkq.recipes import export_decoder, quantize

_BACKENDS = ["vkq", "vkq, mobile tuning", "in-tree"]
_COLUMNS = [*_BACKENDS, "Speed-up (at least 2)"]


def _report(run: Run, name: str, times: dict[str, float], *others: float | None) -> None:
    run.row(name, *cells(times, _BACKENDS), run.speedup(name, times, 2), *others)


def _cold_starts(
    run: Run, programs: dict[str, bytes], args: dict[str, Any], purpose: str = "time"
) -> dict[str, float]:
    backends = run.backends("vkq", "in-tree")
    return {b: cold_start.measure(run, programs[b], args[b], purpose) for b in backends}


def minilm(run: Run) -> None:
    tokens = torch.randint(1000, 20_000, (1, 64))
    args = {backend: [tokens, torch.ones_like(tokens)] for backend in _BACKENDS}
    args["in-tree"] = [tokens, torch.zeros(1, 1, 64, 64)]

    def build(backend: str) -> bytes | None:
        model = AutoModel.from_pretrained(semantic_search.MODEL)
        return lower_encoder(backend, model, args[backend])

    programs = {
        b: run.program(f"minilm {b}", partial(build, b)) for b in run.backends("vkq", "in-tree")
    }
    programs[_BACKENDS[1]] = programs["vkq"]
    run.table("MiniLM, ms", "Work", *_COLUMNS)
    _report(
        run,
        "MiniLM, 64 tokens",
        alternate({b: execute_timer(p, args[b], b) for b, p in programs.items()}, run.calls),
    )
    cold = _cold_starts(run, programs, args)
    _report(
        run,
        "MiniLM, cold load and first call",
        cold,
    )


def smollm_program(run: Run) -> bytes:
    return run.program(
        "smollm vkq",
        lambda: vkq.export(export_decoder(quantize(pretrained(), "8da4w"))).buffer,
    )


def smollm(run: Run) -> None:
    programs = dict.fromkeys(_BACKENDS[:2], smollm_program(run))
    if run.in_tree:
        programs["in-tree"] = run.program(
            "smollm in-tree", lambda: in_tree_llm.export(pretrained())
        )
    methods = {backend: load(pte, backend) for backend, pte in programs.items()}

    def arguments(backend: str, start: int, count: int) -> list[torch.Tensor]:
        positions = torch.arange(start, start + count)
        return [positions[None] + 100, positions[:1] if backend == "in-tree" else positions]

    with tempfile.TemporaryDirectory() as folder:
        gguf_model = Path(folder, "model.gguf")
        if run.llama_bench:
            llama_cpp_peer.write_model(gguf_model)
        run.table("SmolLM2-135M with a cache of 2,048 tokens, ms", "Work", *_COLUMNS, "llama.cpp")
        for name, start, count in [
            ("32-token prompt", 0, 32),
            ("token 33", 32, 1),
            ("token 2,001", 2000, 1),
        ]:
            for backend in _BACKENDS[:2]:
                fill_cache(methods[backend], start)
            timers = {
                b: wall_clock(partial(method, *arguments(b, start, count)))
                for b, method in methods.items()
            }
            times, llama_cpp = alternate(timers, run.calls), None
            if run.llama_bench and start < PIECE:  # it would take minutes to fill the cache
                llama_cpp = llama_cpp_peer.milliseconds(
                    run.llama_bench, gguf_model, start, count, run.calls
                )
            _report(run, f"SmolLM2, {name}", times, llama_cpp)
    prompts = {backend: arguments(backend, 0, 32) for backend in programs}
    cold = _cold_starts(run, programs, prompts)
    _report(
        run,
        "SmolLM2, cold load and first call",
        cold,
        None,
    )

    sizes = {backend: len(pte) / 1e6 for backend, pte in programs.items()}
    run.table("SmolLM2's size, MB", "", "vkq", "in-tree", "Of the limit (at most 1)")
    run.row(
        "File (limit: 95)",
        *cells(sizes, ["vkq", "in-tree"]),
        run.at_most("SmolLM2's file", sizes["vkq"] / 95, 1),
    )
    code = code_bytes(programs["vkq"]) / 1e6
    run.row("Kernels and plan (limit: 3)", code, None, run.at_most("SmolLM2's code", code / 3, 1))
