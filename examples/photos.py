"""Photographs for the vision examples: scikit-learn's two samples, or the user's own."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from vkq._files.image import read_image


def sample(name: str) -> Image.Image:
    return Image.fromarray(load_sample_image(name))


def open_photo(path: str | None) -> Image.Image:
    if path is None:
        return sample("china.jpg")
    try:
        return read_image(Path(path))
    except ValueError as error:
        sys.exit(str(error))


def calibration_photos() -> list[Image.Image]:
    """Enough for a demonstration. A product calibrates on a few hundred of its own images."""
    wholes = [sample("china.jpg"), sample("flower.jpg")]
    boxes = [(0, 0, 640, 427), (0, 0, 320, 320), (320, 107, 640, 427), (200, 100, 424, 324)]
    return [photo.crop(box) for photo in wholes for box in boxes]


def pixels(
    photo: Image.Image,
    mean: Sequence[float] = (0.485, 0.456, 0.406),
    deviation: Sequence[float] = (0.229, 0.224, 0.225),
) -> torch.Tensor:
    """ImageNet's usual preparation: the central 224 of 256 pixels, normalized."""
    crop = ImageOps.fit(photo, (256, 256), Image.Resampling.BICUBIC).crop((16, 16, 240, 240))
    values = (torch.from_numpy(np.array(crop)) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    return values.permute(2, 0, 1)[None].contiguous()


def print_classes(labels: dict[int, str], device: torch.Tensor, eager: torch.Tensor) -> None:
    def column(logits: torch.Tensor) -> list[str]:
        top = logits[0].softmax(-1).topk(5)
        names = [labels[int(index)].split(",")[0] for index in top.indices]
        return [f"{float(p):6.1%}  {name}" for p, name in zip(top.values, names, strict=True)]

    for left, right in [("vkq", "eager"), *zip(column(device), column(eager), strict=True)]:
        print(f"  {left:<34}{right}")
