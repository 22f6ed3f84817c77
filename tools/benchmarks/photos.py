"""Photographs for the benchmarks, from scikit-learn's two samples."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image


def sample(name: str) -> Image.Image:
    return Image.fromarray(load_sample_image(name))


def calibration_photos() -> list[Image.Image]:
    """Returns four crops of each."""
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
