"""Photographs for the vision examples: scikit-learn's two samples, or the user's own."""

import sys

from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image


def sample(name: str) -> Image.Image:
    return Image.fromarray(load_sample_image(name))


def open_photo(path: str | None) -> Image.Image:
    if path is None:
        return sample("china.jpg")
    try:
        return ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read the image {path}: {error}")


def calibration_photos() -> list[Image.Image]:
    """Enough for a demonstration. A product calibrates on a few hundred of its own images."""
    wholes = [sample("china.jpg"), sample("flower.jpg")]
    boxes = [(0, 0, 640, 427), (0, 0, 320, 320), (320, 107, 640, 427), (200, 100, 424, 324)]
    return [photo.crop(box) for photo in wholes for box in boxes]
