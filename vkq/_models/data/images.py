"""Prepares images as a model's own processor does."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps

from vkq._cli.output import CommandError
from vkq._files.folders import files_in, files_of_kind
from vkq._files.image import read_image
from vkq._files.text_folders import read_texts
from vkq._models.checkpoints.processors import load_image_processor

Prepare: TypeAlias = Callable[[Image.Image], torch.Tensor]

_TEXT_SUFFIXES = (".txt", ".md")


def image_files(paths: list[Path]) -> list[Path]:
    return files_of_kind(paths, _suffixes(), "images")


def _suffixes() -> set[str]:
    return {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}


def images_and_text(paths: list[Path]) -> tuple[list[Path], str | None]:
    """Sorts the calibration files of a model that takes both. Returns the images and the text."""
    suffixes, images, texts = _suffixes(), [], []
    for path in paths:
        files = files_in(path)
        if any(each.suffix.lower() in suffixes for each in files):
            images.append(path)
            texts += [f for f in files if f.suffix.lower() in _TEXT_SUFFIXES and f.stat().st_size]
        else:
            texts.append(path)
    return image_files(images), read_texts(texts) if texts else None


def preprocessor(name: str, config: Any, required: bool) -> tuple[Prepare, torch.Tensor]:
    """The function, and an example of what it gives."""

    def prepare(image: Image.Image) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt")["pixel_values"]
        # A processor that cuts an image into tiles gives them a dimension, and is asked for one.
        return (pixels[0] if pixels.dim() == 5 else pixels).float().contiguous()

    processor: Any = load_image_processor(name)
    if processor is None:
        if required:
            raise CommandError(f"{name}: calibration needs its preprocessor_config.json")
        side = getattr(config, "image_size", 224)
        sides = [side, side] if isinstance(side, int) else side
        shape = 1, getattr(config, "num_channels", 3), *sides
        return partial(_without_a_processor, shape), torch.randn(shape)
    if hasattr(processor, "do_image_splitting"):
        processor.do_image_splitting = False
    return prepare, prepare(Image.effect_noise((256, 256), 64).convert("RGB"))


def _without_a_processor(shape: tuple[int, ...], image: Image.Image) -> torch.Tensor:
    greys = np.array(image.convert("L").resize((shape[3], shape[2])), np.float32)
    return (torch.from_numpy(greys) / 128 - 1).expand(shape).contiguous()


def synthetic_images(count: int) -> Iterator[Image.Image]:
    """Overlapping discs, many small and few large: edges and flat areas, as photographs have."""
    chance, side = random.Random(0), 256
    for _ in range(count):
        image = Image.new("RGB", (side, side))
        draw = ImageDraw.Draw(image)
        for nth in range(1, 400):
            x, y, radius = chance.randrange(side), chance.randrange(side), side / nth**0.7
            colour = tuple(chance.randrange(256) for _ in range(3))
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        yield image


def calibration_batches(files: list[Path], prepare: Prepare) -> Iterator[torch.Tensor]:
    for image in map(read_image, files):
        # Some processors keep the aspect ratio, and the program takes one shape.
        yield prepare(ImageOps.fit(image, (min(image.size),) * 2))
