"""Prepares images as a model's own processor does."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from vkq._files.folders import TEXT_SUFFIXES, files_in, files_of_kind
from vkq._files.image import read_image
from vkq._files.text_folders import read_texts
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.checkpoints.processors import load_image_processor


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
            texts += [f for f in files if f.suffix.lower() in TEXT_SUFFIXES and f.stat().st_size]
        else:
            texts.append(path)
    return image_files(images), read_texts(texts) if texts else None


class ImageSource:
    """Makes a model's inputs of images: an example, held-out ones, and those to calibrate on."""

    def __init__(self, checkpoint: Checkpoint, config: Any, files: list[Path]) -> None:
        """`config` gives the size, if the model has no processor. `files` calibrate."""
        self.processor: Any = load_image_processor(checkpoint.files)
        self._files, self.is_stretched = files, False
        if self.processor is not None:
            self.example = self.prepare(Image.effect_noise((256, 256), 64).convert("RGB"))
            self._fix_size()
            return
        if files:
            raise ValueError(f"{checkpoint.name}: calibration needs its preprocessor_config.json")
        side = getattr(config, "image_size", 224)
        sides = [side, side] if isinstance(side, int) else side
        self.example = torch.randn(1, getattr(config, "num_channels", 3), *sides)

    def _fix_size(self) -> None:
        """Some processors keep an image's proportions, and the program takes one shape."""
        if self.example.dim() != 4:
            return
        self.is_stretched = self.prepare(Image.new("RGB", (384, 256))).shape != self.example.shape
        if self.is_stretched:
            height, width = self.example.shape[2:]
            self.processor.size = type(self.processor.size)(height=height, width=width)
            if hasattr(self.processor, "keep_aspect_ratio"):
                self.processor.keep_aspect_ratio = False

    def prepare(self, image: Image.Image) -> Tensor:
        """Returns the model's input for one image."""
        if self.processor is None:
            height, width = self.example.shape[2:]
            greys = np.array(image.convert("L").resize((width, height)), np.float32)
            return (torch.from_numpy(greys) / 128 - 1).expand(self.example.shape).contiguous()
        pixels: Tensor = self.processor(image, return_tensors="pt")["pixel_values"]
        # A processor that cuts an image into tiles gives them a dimension, and is asked for one.
        return (pixels[0] if pixels.dim() == 5 else pixels).float().contiguous()

    def synthetic(self, count: int) -> Tensor:
        return torch.cat([self.prepare(each) for each in synthetic_images(count)])

    def calibration(self, most: int) -> list[Tensor]:
        """Returns the central squares of the first files."""
        images = map(read_image, self._files[:most])
        return [self.prepare(ImageOps.fit(each, (min(each.size),) * 2)) for each in images]


def synthetic_images(count: int) -> Iterator[Image.Image]:
    """Draws overlapping discs, many small and few large, for edges and flat areas as in photos."""
    generator, side = random.Random(0), 256
    for _ in range(count):
        image = Image.new("RGB", (side, side))
        draw = ImageDraw.Draw(image)
        for nth in range(1, 400):
            x, y, radius = generator.randrange(side), generator.randrange(side), side / nth**0.7
            colour = tuple(generator.randrange(256) for _ in range(3))
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        yield image
