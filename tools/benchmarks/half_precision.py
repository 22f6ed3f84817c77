"""What precision="fp16" costs in accuracy. Weights are 4w, so the products multiply in fp16."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from transformers import AutoModel, AutoModelForImageClassification, AutoTokenizer

import vkq
from examples import semantic_search
from tools.benchmarks import photos, smollm
from tools.benchmarks.accuracy import TEXT
from tools.benchmarks.measure import Run
from tools.benchmarks.peers import load
from tools.families import FAMILIES
from vkq.recipes import export_decoder, quantize

# Any device can take a Mali's kernels, and the second has no 16-bit feature.
_WAYS = {
    "fp16 arithmetic": {"VKQ_TUNING": "mali", "VKQ_SLOW_FEATURES": "1"},
    "fp16 storage only": {"VKQ_FEATURES": "0"},
}


def accuracy(run: Run) -> None:
    run.table("fp16 beside eager fp32, with the same 4w weights", "Model", "Measure", *_WAYS)
    for model in (_minilm, _vit, _smollm):
        for name, measure, values in model():
            run.row(name, measure, *values)


Row = tuple[str, str, list[str]]


def _on_device(pte: Any, call: Callable[[Any], torch.Tensor]) -> list[torch.Tensor]:
    return [call(load(bytes(pte.buffer), **variables)) for variables in _WAYS.values()]


def _errors(results: list[torch.Tensor], expected: torch.Tensor) -> list[str]:
    return [f"{float((each - expected).norm() / expected.norm()):.1e}" for each in results]


def _agreement(results: list[torch.Tensor], expected: torch.Tensor) -> list[str]:
    alike = [each.argmax(-1) == expected.argmax(-1) for each in results]
    return [f"{int(each.sum())} of {each.numel()}" for each in alike]


def _tokens(name: str) -> torch.Tensor:
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    tokens: torch.Tensor = tokenizer(TEXT.read_text(), return_tensors="pt", verbose=False).input_ids
    return tokens[:, :320]


def _minilm() -> Iterator[Row]:
    model = quantize(AutoModel.from_pretrained(semantic_search.MODEL).eval(), "4w")
    tokens = _tokens(semantic_search.MODEL)[:, :256].view(4, 64).contiguous()
    args = tokens, torch.ones_like(tokens)
    results = _on_device(vkq.export(model, args, precision="fp16"), lambda run: run(*args)[0])
    expected = model(*args)[0]
    cosines = [torch.cosine_similarity(each.mean(1), expected.mean(1)).min() for each in results]
    yield "MiniLM", "Relative error of the hidden states", _errors(results, expected)
    yield "MiniLM", "Least cosine of 4 embeddings", [f"{float(each):.6f}" for each in cosines]


def _vit() -> Iterator[Row]:
    model = quantize(
        AutoModelForImageClassification.from_pretrained(FAMILIES["ViT"].checkpoint).eval(), "4w"
    )
    images = torch.cat(
        [photos.pixels(each, [0.5] * 3, [0.5] * 3) for each in photos.calibration_photos()]
    )
    results = _on_device(vkq.export(model, [images], precision="fp16"), lambda run: run(images)[0])
    expected = model(images).logits
    yield "ViT-B/16", "Relative error of the logits", _errors(results, expected)
    yield "ViT-B/16", "Same class", _agreement(results, expected)


def _smollm() -> Iterator[Row]:
    model, tokens = quantize(smollm.pretrained(), "4w"), _tokens(smollm.MODEL)
    # Prompts, and then the last tokens one by one.
    positions = torch.arange(tokens.shape[1])
    pieces = [*positions[:-32].split(smollm.PIECE), *positions[-32:].split(1)]

    def read(run: Any) -> torch.Tensor:
        return torch.cat([run(tokens[:, each], each)[0] for each in pieces], 1)

    def perplexity(logits: torch.Tensor) -> str:
        return f"{math.exp(torch.nn.functional.cross_entropy(logits[0, :-1], tokens[0, 1:])):.2f}"

    results = _on_device(vkq.export(export_decoder(model), precision="fp16"), read)
    expected = model(tokens).logits
    yield "SmolLM2", "Relative error of the logits", _errors(results, expected)
    yield "SmolLM2", "Same next token", _agreement(results, expected)
    yield "SmolLM2", f"Perplexity (eager: {perplexity(expected)})", list(map(perplexity, results))
