"""Reads an image file as it looks in a viewer."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vkq._files.folders import check_readable

_USUAL_WHITES = (1, 255, 65535)
_OVERSHOOT = 0.25  # resampling and sharpening leave floats a little outside their range
_WHITE_IS_ZERO = 0  # of TIFF's photometric interpretations


def read_image(path: Path) -> Image.Image:
    """Returns the picture in 8-bit RGB: upright, and on white where it is transparent."""
    check_readable(path)
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            # Pillow narrows deep colour itself, but would clip deep grey at 255.
            if image.mode.startswith(("I", "F")):
                image = _narrowed(image, file)
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path}: cannot be read as an image: {error}") from error


def _narrowed(image: Image.Image, file: Image.Image) -> Image.Image:
    """Returns 8-bit grey with alpha, for grey of 16 or 32 bits."""
    values, tiff_tags = np.asarray(image, np.float64), getattr(file, "tag_v2", {})
    if image.mode.startswith("I;16") or (image.mode, file.format) == ("I", "PPM"):
        white = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, [16])[0] - 1
    else:
        white = _white_among(values)
    grey = np.clip(values / white, 0, 1)
    if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        grey = 1 - grey
    is_opaque = values != image.info.get("transparency", np.nan)
    return Image.fromarray(np.rint(255 * np.dstack([grey, is_opaque])).astype(np.uint8))


def _white_among(values: np.ndarray) -> int:
    """Returns the value of white. Files of floats or of 32-bit integers do not say it."""
    low, high = values.min(), values.max()
    for white in _USUAL_WHITES:
        fits = -_OVERSHOOT * white <= low and high <= (1 + _OVERSHOOT) * white
        if fits and (white == 1 or high >= white / 8):
            return white
    raise ValueError(
        f"its values run from {low:g} to {high:g}, so it is unclear which is white. "
        "Scale them to between 0 and 1"
    )
