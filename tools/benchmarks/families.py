"""What `vkq export` makes of real checkpoints, with no flag, beside their float answers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers

import vkq
from tools.benchmarks.command import default_export
from tools.benchmarks.measure import Run
from tools.benchmarks.photos import sample
from tools.families import FAMILIES
from vkq._models.checkpoints.loading import Checkpoint, load_checkpoint
from vkq._models.checkpoints.processors import load_image_processor, load_processor

# The input, and the answers of the float model and of the device.
Comparison = tuple[str, str, str]

_PHOTOS = ("china.jpg", "flower.jpg")
_PROMPTS = ("Translate to German: The house is wonderful.", "What color is the sky on a clear day?")
_SUBJECTS = ["a temple", "a flower", "a cat"]
_NEW_TOKENS = 24


def answers(run: Run) -> None:
    run.table("Real checkpoints", "Family", "MB", "Input", "Float", "vkq")
    comparisons = {"T5": _t5, "SmolVLM": _smolvlm, "SigLIP": _siglip, "DETR": _detr}
    for family, compare in comparisons.items():
        name = FAMILIES[family].checkpoint
        with default_export(run, name) as path:
            for comparison in compare(load_checkpoint(name), path):
                run.row(family, path.stat().st_size / 1e6, *comparison)


def _t5(checkpoint: Checkpoint, path: Path) -> Iterator[Comparison]:
    tokenizer: Any = checkpoint.tokenizer
    for prompt in _PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = checkpoint.model.generate(**inputs, max_new_tokens=_NEW_TOKENS)
        expected = tokenizer.decode(tokens[0], skip_special_tokens=True)
        yield prompt, expected, vkq.load(path).generate(prompt, max_new_tokens=_NEW_TOKENS)


def _smolvlm(checkpoint: Checkpoint, path: Path) -> Iterator[Comparison]:
    processor: Any = load_processor(checkpoint.files)
    question = "What is in this picture?"
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
    prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    for photo in _PHOTOS:
        inputs = processor(text=prompt, images=[sample(photo)], return_tensors="pt")
        tokens = checkpoint.model.generate(**inputs, max_new_tokens=_NEW_TOKENS, do_sample=False)
        new_tokens = tokens[0, inputs["input_ids"].shape[1] :]
        actual = vkq.load(path).generate(question, image=sample(photo), max_new_tokens=_NEW_TOKENS)
        yield photo, processor.decode(new_tokens, skip_special_tokens=True).strip(), actual.strip()


def _siglip(checkpoint: Checkpoint, path: Path) -> Iterator[Comparison]:
    return _best_labels(checkpoint, path, candidate_labels=_SUBJECTS)


def _detr(checkpoint: Checkpoint, path: Path) -> Iterator[Comparison]:
    return _best_labels(checkpoint, path, threshold=0.0)


def _best_labels(checkpoint: Checkpoint, path: Path, **settings: Any) -> Iterator[Comparison]:
    """Compares the two pipelines by the surest of their results."""
    ours = vkq.pipeline(path)
    images = load_image_processor(checkpoint.files)
    theirs = transformers.pipeline(
        ours.task, checkpoint.model, tokenizer=checkpoint.tokenizer, image_processor=images
    )

    def best(pipeline: Any, photo: str) -> str:
        found = max(pipeline(sample(photo), **settings), key=lambda each: each["score"])
        return f"{found['label']} ({found['score']:.1%})"

    for photo in _PHOTOS:
        yield photo, best(theirs, photo), best(ours, photo)
