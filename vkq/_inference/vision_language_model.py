"""A vision-language model that transformers' `generate` drives."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers.image_transforms import to_pil_image
from transformers.image_utils import make_flat_list_of_images

from vkq._inference.companions import Companions
from vkq._inference.generative_models import DecoderModel, are_equal, as_output, unpadded
from vkq._inference.program import LoadedProgram
from vkq._models.adapters.vision_towers import pixels_of, takes_patches


class VisionLanguageModel(DecoderModel):
    """The images' embeddings take the places of the prompt's image tokens, in their order."""

    _images: Tensor | None = None  # those that the cache was filled with

    def __init__(self, program: LoadedProgram, companions: Companions) -> None:
        super().__init__(program, companions)
        self._sides = program.input_sizes("vision_encoder")[0][2:]
        self._image_length = program.output_sizes("vision_encoder")[0][1]
        own_token = getattr(companions.processor, "image_token_id", None)
        self._image_token = own_token or getattr(self.config, "image_token_id", -1)
        if takes_patches(self.config) and companions.processor is not None:
            _resize_first(companions.processor.image_processor, *self._sides)

    def forward(  # type: ignore[override]
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        pixel_values: Tensor | None = None,
        logits_to_keep: int = 0,
        # transformers refuses an input that is not named here.
        token_type_ids: Tensor | None = None,
        mm_token_type_ids: Tensor | None = None,
        pixel_attention_mask: Tensor | None = None,
        image_grid_thw: Tensor | None = None,
        **_: Any,
    ) -> Any:
        logits, by_row = [], self._images_by_row(input_ids, pixel_values)
        for row, images in zip(unpadded(input_ids, attention_mask), by_row, strict=True):
            if not are_equal(images, self._images):
                self.prefix.forget()
                self._images = images
            if images is None and "forward" in self.program.methods:
                logits.append(self._logits(row, self._decode, logits_to_keep))
            else:
                logits.append(self._logits_with_images(row, logits_to_keep))
        return as_output(logits)

    def _expand_inputs_for_generation(
        self, expand_size: int = 1, pixel_values: Tensor | None = None, **inputs: Any
    ) -> Any:
        """Repeats a row's images together for its beams. transformers would repeat each patch."""
        tokens, keywords = super()._expand_inputs_for_generation(expand_size, **inputs)
        if pixel_values is not None:
            by_row = self._images_by_row(inputs["input_ids"], pixel_values)
            repeated = [each.repeat(expand_size, 1, 1, 1) for each in by_row if each is not None]
            keywords["pixel_values"] = torch.cat(repeated)
        return tokens, keywords

    def _images_by_row(self, rows: Tensor, pixels: Tensor | None) -> list[Tensor | None]:
        """Returns each row's images as [n, 3, H, W], however its processor has arranged them."""
        if pixels is None:
            return [None] * len(rows)
        if pixels.dim() == 2:
            pixels = pixels_of(pixels, self.config.vision_config, *self._sides)
        if len(rows) == 1:
            return [pixels.flatten(0, -4)]
        counts = ((rows == self._image_token).sum(1) // self._image_length).tolist()
        if pixels.dim() == 5:  # each row's are padded with blank ones
            pixels = torch.cat([own[:n] for own, n in zip(pixels, counts, strict=True)])
        if sum(counts) != len(pixels):
            raise ValueError(f"the prompts have tokens for {sum(counts)} images, not {len(pixels)}")
        return [each if len(each) else None for each in pixels.split(counts)]

    def _logits_with_images(self, row: Tensor, count: int) -> Tensor:
        images = [] if self._images is None else self._images.float().split(1)
        spans = self._image_spans(row, len(images))
        by_start = {span.start: image for span, image in zip(spans, images, strict=True)}

        def decode(tokens: Tensor, positions: Tensor) -> Any:
            image = by_start.get(int(positions[0]))
            call = ("token_embedding", tokens) if image is None else ("vision_encoder", image)
            return self.program.call("text_decoder", self.program.call(*call)[0], positions)[0]

        if spans and (count or len(row)) > len(row) - spans[-1].stop + 1:
            raise ValueError("the file gives logits only from the end of the last image on")
        return self._logits(row, decode, count, spans)

    def _image_spans(self, row: Tensor, count: int) -> list[range]:
        """Returns the positions of the first so many images' tokens."""
        length, places = self._image_length, (row == self._image_token).nonzero()
        if len(places) < count * length:
            raise ValueError(
                f"the prompt has {len(places)} image tokens, and needs {count * length}"
            )
        groups = places[: count * length].view(count, length).tolist()
        if any(each[-1] - each[0] >= length for each in groups):
            raise ValueError("an image's tokens must follow each other in the prompt")
        return [range(each[0], each[0] + length) for each in groups]


def _resize_first(image_processor: Any, height: int, width: int) -> None:
    """Qwen's processor has no setting for one size, so this resizes each image before it does."""
    preprocess = image_processor.preprocess

    def at_the_files_size(images: Any, **settings: Any) -> Any:
        resized = [
            to_pil_image(each).resize((width, height), Image.Resampling.BICUBIC)
            for each in make_flat_list_of_images(images)
        ]
        return preprocess(resized, **settings | {"do_resize": False})

    image_processor.preprocess = at_the_files_size
