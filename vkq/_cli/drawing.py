"""Draws a detector's boxes on its image."""

from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from vkq._files.image import read_image
from vkq._files.saving.checks import check_distinct, check_writable
from vkq._files.saving.transaction import replace_together

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_COLOURS = ("#e6194b", "#3c8c3b", "#4363d8", "#d56211", "#911eb4", "#008080")  # one for each label


def check_drawable(output: Path, inputs: list[Path]) -> None:
    if output.suffix.lower() not in _FORMATS:
        raise ValueError(f"{output}: a drawing's name must end with {', '.join(_FORMATS)}")
    check_distinct([output], inputs)
    check_writable(output)


def draw_boxes(source: Path, boxes: list[dict[str, Any]], output: Path) -> None:
    """`boxes` are those of transformers' object-detection pipeline, the surest first."""
    image: Image.Image = read_image(source)
    draw, labels = ImageDraw.Draw(image), sorted({each["label"] for each in boxes})
    font = ImageFont.load_default(max(12, max(image.size) // 50))
    for each in reversed(boxes):
        colour, box = _COLOURS[labels.index(each["label"]) % len(_COLOURS)], each["box"]
        corners = box["xmin"], box["ymin"], box["xmax"], box["ymax"]
        draw.rectangle(corners, outline=colour, width=max(2, max(image.size) // 400))
        caption = f"{each['label']} {each['score']:.2f}"
        # Above the box, unless that is outside the image.
        place = max(box["xmin"], 0), max(box["ymin"] - font.getbbox(caption)[3], 0)
        draw.rectangle(draw.textbbox(place, caption, font), fill=colour)
        draw.text(place, caption, "white", font)
    replace_together({output: lambda file: image.save(file, _FORMATS[output.suffix.lower()])})
