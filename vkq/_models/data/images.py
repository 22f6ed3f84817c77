"""Prepares images as a model's own processor does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from vkq._files.folders import TEXT_SUFFIXES, files_in, files_of_kind
from vkq._files.image import read_image
from vkq._files.text_folders import read_texts
from vkq._models.adapters.vision_towers import pixels_of, takes_patches
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.image_sizes import Sides, dynamic_sides, set_size, sizes_from
from vkq._models.data.samples import PHOTOS
from vkq._models.options import ExportOptions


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
    """Makes a model's inputs of images: an example, held-out ones, and those to calibrate on.

    Args:
        config: Gives the size, if the model has no processor.
        files: Those to calibrate on.
        may_vary: Whether the file can take all the sizes that the processor gives.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        config: Any,
        options: ExportOptions,
        files: list[Path],
        may_vary: bool = False,
    ) -> None:
        self.processor, self._files, self._config = checkpoint.image_processor, files, config
        self._takes_patches = takes_patches(checkpoint.model.config)
        self._brings_own_size = False  # whether the processor leaves an image's size as it is
        self.dynamic_sides: dict[int, Any] = {}
        side = options.image_sides or getattr(config, "image_size", None) or 224
        self._sides: Sides = (side, side) if isinstance(side, int) else (side[0], side[1])
        if self.processor is None and files:
            raise ValueError(f"{checkpoint.name}: calibration needs its preprocessor_config.json")
        if self._takes_patches:
            _check_whole_blocks(self._sides, config.patch_size * config.spatial_merge_size)
        elif self.processor is not None:
            self._settle_sizes(options.image_sides, may_vary)
        # Its sides differ if they can, or export would take them for always equal.
        self.example = self.prepare(read_image(PHOTOS[0]).resize((600, 400)))

    def _settle_sizes(self, wanted: Sides | None, may_vary: bool) -> None:
        sizes = sizes_from(self.prepare)
        only_size = next(iter(sizes)) if sizes and len(sizes) == 1 else None
        if wanted and wanted != only_size:
            set_size(self.processor, only_size, wanted)
            given = self.prepare(Image.new("RGB", wanted[::-1])).shape[-2:]
            if given != wanted:
                raise ValueError(
                    f"`image_size` is {wanted[0]}x{wanted[1]}, "
                    f"which the model's processor makes {given[0]}x{given[1]}"
                )
            self._brings_own_size = sizes is None
        elif sizes and may_vary and not only_size:
            self.dynamic_sides = dynamic_sides(sizes)
        elif not only_size:
            raise ValueError("the processor gives images of many sizes: choose one as `image_size`")

    def prepare(self, image: Image.Image) -> Tensor:
        """Returns the model's input for one image."""
        if self.processor is None or self._takes_patches or self._brings_own_size:
            image = image.resize(self._sides[::-1])
        if self.processor is None:
            colours = torch.from_numpy(np.array(image, np.float32)).permute(2, 0, 1) / 128 - 1
            channels = torch.arange(getattr(self._config, "num_channels", 3)) % len(colours)
            return colours[None, channels].contiguous()
        if self._takes_patches:
            patches = self.processor(image, do_resize=False, return_tensors="pt")["pixel_values"]
            return pixels_of(patches.float(), self._config, *self._sides)
        pixels: Tensor = self.processor(image, return_tensors="pt")["pixel_values"]
        # A processor that cuts an image into tiles gives them a dimension, and is asked for one.
        return (pixels[0] if pixels.dim() == 5 else pixels).float().contiguous()

    def read(self, files: list[Path]) -> list[Tensor]:
        return [self.prepare(read_image(each)) for each in files]

    def photos(self, with_details: bool = False) -> Iterator[Tensor]:
        """Yields those that ship with vkq. Of a detail, a classifier is less sure."""
        for photo in map(read_image, PHOTOS):
            yield self.prepare(photo)
            if with_details:
                yield self.prepare(
                    photo.crop((0, photo.height // 2, photo.width // 2, photo.height))
                )

    def calibration(self, most: int | None) -> list[Tensor]:
        """Returns the central squares of the first files."""
        prepared, side = [], None
        for image in map(read_image, self._files[:most]):
            # They make one batch, so where sizes may follow an image, all get the first one's.
            side = side if side and self.dynamic_sides else min(image.size)
            prepared.append(self.prepare(ImageOps.fit(image, (side, side))))
        return prepared


def _check_whole_blocks(sides: Sides, block: int) -> None:
    if any(side % block for side in sides):
        raise ValueError(f"`image_size` must have sides that are multiples of {block}")
