"""What `vkq export` makes of real checkpoints, with no flag, beside their float answers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from examples.photos import sample
from tools.benchmarks.command import default_export, vkq_command
from tools.benchmarks.measure import Run
from tools.benchmarks.peers import load, load_methods
from tools.families import FAMILIES
from vkq._models.checkpoints.loading import load_model
from vkq._models.checkpoints.processors import load_processor
from vkq._models.data.images import preprocessor

# The input, and the answers of the float model and of the device.
Comparison = tuple[str, str, str]

_PHOTOS = ("china.jpg", "flower.jpg")
_PROMPTS = ("Translate to German: The house is wonderful.", "What color is the sky on a clear day?")
_CAPTIONS = ("a photo of a temple", "a photo of a flower", "a photo of a cat")
_NEW_TOKENS = 24


def answers(run: Run) -> None:
    run.table("Real checkpoints", "Family", "MB", "Input", "Float", "vkq")
    comparisons = {"T5": _t5, "SmolVLM": _smolvlm, "SigLIP": _siglip, "DETR": _detr}
    for family, compare in comparisons.items():
        name = FAMILIES[family].checkpoint
        with default_export(run, name) as path:
            for comparison in compare(name, load_model(name), path):
                run.row(family, path.stat().st_size / 1e6, *comparison)


def _generated(path: Path, *arguments: str | Path) -> str:
    found = vkq_command("generate", path, "-n", str(_NEW_TOKENS), *arguments)
    return str(found.result["text"]).strip()


def _t5(name: str, model: Any, path: Path) -> Iterator[Comparison]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    for prompt in _PROMPTS:
        tokens = model.generate(
            **tokenizer(prompt, return_tensors="pt"), max_new_tokens=_NEW_TOKENS
        )
        expected = tokenizer.decode(tokens[0], skip_special_tokens=True)
        yield prompt, expected, _generated(path, prompt)


def _smolvlm(name: str, model: Any, path: Path) -> Iterator[Comparison]:
    processor: Any = load_processor(name)
    processor.image_processor.do_image_splitting = False  # as `vkq generate` does
    question = "What is in this picture?"
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
    prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    for photo in _PHOTOS:
        inputs = processor(text=prompt, images=[sample(photo)], return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=_NEW_TOKENS, do_sample=False)
        new_tokens = tokens[0, inputs["input_ids"].shape[1] :]
        expected = processor.decode(new_tokens, skip_special_tokens=True).strip()
        with tempfile.NamedTemporaryFile(suffix=".png") as file:
            sample(photo).save(file.name)
            yield photo, expected, _generated(path, question, "--image", file.name)


def _siglip(name: str, model: Any, path: Path) -> Iterator[Comparison]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(list(_CAPTIONS), padding="max_length", return_tensors="pt").input_ids
    methods = load_methods(path.read_bytes())
    texts = torch.cat(
        [methods["text_encoder"](row, torch.ones_like(row))[0] for row in tokens.split(1)]
    )
    (scale,), (bias,) = methods["get_logit_scale"](), methods["get_logit_bias"]()

    def described(logits: Tensor) -> str:
        return f"{_CAPTIONS[logits.argmax()]} ({logits.max():.1f})"

    for photo in _PHOTOS:
        pixels = preprocessor(name, model.config, required=True)[0](sample(photo))
        expected = model(input_ids=tokens, pixel_values=pixels).logits_per_image[0]
        cosines = torch.cosine_similarity(methods["vision_encoder"](pixels)[0], texts)
        yield photo, described(expected), described(cosines * scale + bias)


def _detr(name: str, model: Any, path: Path) -> Iterator[Comparison]:
    prepare, method = preprocessor(name, model.config, required=True)[0], load(path.read_bytes())

    def described(logits: Tensor, boxes: Tensor) -> str:
        """The surest object. The last class stands for none."""
        scores, classes = logits[0].softmax(-1)[:, :-1].max(-1)
        best = scores.argmax()
        box = ", ".join(f"{each:.2f}" for each in boxes[0, best])
        return f"{model.config.id2label[int(classes[best])]} ({scores[best]:.0%}) at {box}"

    for photo in _PHOTOS:
        pixels = prepare(sample(photo).resize((427, 427)))  # the file takes a square
        expected = model(pixels)
        yield photo, described(expected.logits, expected.pred_boxes), described(*method(pixels))
