"""How close the files of `vkq export` come to the float model, beside llama.cpp's formats."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from examples import semantic_search
from tools.benchmarks import llama_cpp_peer, smollm
from tools.benchmarks.command import exported
from tools.benchmarks.measure import Run
from tools.benchmarks.peers import load
from vkq._models.checkpoints.loading import load_checkpoint
from vkq._models.measures.distributions import NextTokens

# From the proceedings of the Library of Congress's Workshop on Electronic Texts (1992), edited by
# James Daly. They are in the public domain.
TEXT = Path(__file__).with_name("workshop.txt")
_WINDOWS, _WINDOW, _CALIBRATION_TOKENS = 8, 512, 3000

# Flags, and the most KL and megabytes where there is a target.
_EXPORTS: list[tuple[str, tuple[float, float] | None]] = [
    ("--scheme 8da3w --embedding-bits 4", None),
    ("--scheme 8da4w --no-calibration", None),
    ("", (0.10, 80)),
    ("--scheme codebook4 --embedding-bits 8 --calibration TEXT", (0.075, 92)),
    ("--scheme 8da5w --embedding-bits 8", None),
    ("--scheme 8da8w", None),
]
_GGUF_TYPES = ("Q4_0", "IQ4_NL", "Q4_K_M", "Q8_0")


def language_model(run: Run) -> None:
    tokenizer, model = smollm.tokenizer(), smollm.pretrained()
    tokens = tokenizer(TEXT.read_text(), return_tensors="pt", verbose=False).input_ids[0]
    windows, rest = tokens[: _WINDOWS * _WINDOW].view(_WINDOWS, -1), tokens[_WINDOWS * _WINDOW :]
    expected = list(_in_eager(model, windows))

    def row(name: str, size: int, logits: Iterator[Tensor], target: Any = None) -> None:
        found, verdicts = NextTokens().figures(expected, logits), "-"
        if target:
            shares = {"KL": found["kl"] / target[0], "size": size / 1e6 / target[1]}
            verdicts = ", ".join(run.at_most(f"{k} of {name}", v, 1) for k, v in shares.items())
        run.row(
            name,
            f"{size / 1e6:.1f}",
            f"{found['kl']:.3f}",
            f"{found['top1_agreement']:.1%}",
            verdicts,
        )

    title = f"SmolLM2's distance from float, on {windows.numel():,} tokens"
    run.table(title, "File", "MB", "KL", "Same next token", "KL and size, of their targets")
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "calibration.txt")
        text.write_text(tokenizer.decode(rest[-_CALIBRATION_TOKENS:]))
        for flags, target in _EXPORTS:
            arguments = [str(text) if each == "TEXT" else each for each in flags.split()]
            pte = exported(run, f"smollm export {flags}", smollm.MODEL, *arguments)
            row(f"`{f'vkq export {flags}'.strip()}`", len(pte), _on_device(pte, windows), target)
        if run.llama_bench:
            tools = run.llama_bench.parent
            for name, path in llama_cpp_peer.quantized_files(tools, text, _GGUF_TYPES):
                logits = _in_eager(load_checkpoint(str(path)).model, windows)
                row(f"llama.cpp {name}", path.stat().st_size, logits)


def _in_eager(model: Any, windows: Tensor) -> Iterator[Tensor]:
    return (model(window[None], use_cache=False).logits[0] for window in windows)


def _on_device(pte: bytes, windows: Tensor) -> Iterator[Tensor]:
    method, pieces = load(pte), torch.arange(windows.shape[1]).split(smollm.PIECE)
    for window in windows:
        yield torch.cat([method(window[None, each], each)[0][0] for each in pieces])


def encoder(run: Run) -> None:
    name = semantic_search.MODEL
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name).eval()
    sentences = [*TEXT.read_text().split(". ")[:64], *semantic_search.DOCUMENTS]
    encoded = [tokenizer(each, truncation=True, max_length=128)["input_ids"] for each in sentences]
    calls = [
        (torch.tensor([each]), torch.ones(1, len(each), dtype=torch.int64)) for each in encoded
    ]
    expected = torch.cat([model(*call)[0].mean(1) for call in calls])
    run.table(
        f"MiniLM's cosine to float, on {len(calls)} sentences", "File", "MB", "Cosine", "Target"
    )
    for flags in ([], ["--scheme", "8da4w"], ["--scheme", "codebook4"]):
        pte = exported(run, f"minilm export {' '.join(flags)}", name, *flags)
        method = load(pte)
        actual = torch.cat([method(*call)[0].mean(1) for call in calls])
        cosine = float(torch.cosine_similarity(expected, actual).mean())
        if not flags and cosine < 0.98:
            run.missed.append("MiniLM's cosine")
        command = " ".join(["vkq export", *flags])
        run.row(f"`{command}`", len(pte) / 1e6, f"{cosine:.4f}", None if flags else "0.98")
