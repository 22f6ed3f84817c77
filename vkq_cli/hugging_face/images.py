"""Prepares images as a model's own processor does."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps

# The name that transformers exports demands torchvision, which this class can do without.
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from vkq_cli.output import CommandError

Prepare: TypeAlias = Callable[[Image.Image], torch.Tensor]


def image_files(paths: list[Path]) -> list[Path]:
    files = []
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    for path in paths:
        inside = (p for p in path.rglob("*") if p.suffix.lower() in suffixes and p.name[0] != ".")
        found = [path] if path.is_file() else sorted(inside)
        if not found:
            raise CommandError(f"{path}: {'holds no images' if path.exists() else 'no such file'}")
        files += found
    return files


def preprocessor(name: str, config: Any, required: bool) -> tuple[Prepare, torch.Tensor]:
    """The function, and an example of what it gives."""

    def prepare(image: Image.Image) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt")["pixel_values"]
        return pixels.float().contiguous()

    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        if required:
            raise CommandError(f"{name}: calibration needs its preprocessor_config.json") from error
        side = getattr(config, "image_size", 224)
        sides = [side, side] if isinstance(side, int) else side
        shape = 1, getattr(config, "num_channels", 3), *sides
        return partial(_without_a_processor, shape), torch.randn(shape)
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
    for path in files:
        try:
            with Image.open(path) as image:
                upright = ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise CommandError(f"{path}: cannot be read as an image: {error}") from error
        # Some processors keep the aspect ratio, and the program takes one shape.
        yield prepare(ImageOps.fit(upright, (min(upright.size),) * 2))
