"""A model such as CLIP or SigLIP, with a method for each of its two towers."""

from typing import Any

import torch
from torch import Tensor
from torch.export import Dim

from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.images import ImageSource, images_and_text
from vkq._models.data.texts import (
    Tokens,
    calibration_tokens,
    held_out_batch,
    held_out_inputs,
    random_tokens,
)
from vkq._models.kind import KINDS, Kind
from vkq._models.left_out import LeftOut
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.vectors import Embeddings
from vkq._models.options import ExportOptions
from vkq._models.sizes import batch_size, length_bound
from vkq._models.traced import Method
from vkq._quantize.batches import Batch

_HELD_OUT, _MOST_IMAGES = 4, 32


class _Tower(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


class _TextTower(_Tower):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        features: Tensor = self.model.get_text_features(input_ids, attention_mask).pooler_output
        return features


class _VisionTower(_Tower):
    def forward(self, pixel_values: Tensor) -> Tensor:
        features: Tensor = self.model.get_image_features(pixel_values).pooler_output
        return features


@KINDS.register("dual_encoder")
class DualEncoderKind(Kind):
    noun = "a dual encoder"
    shaping_options = ("max_tokens", "max_batch", "image_size")
    priority = 2

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        model, towers = checkpoint.model, ("get_text_features", "get_image_features")
        return not model.can_generate() and all(hasattr(model, each) for each in towers)

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        model, self._tokenizer = self.model, checkpoint.tokenizer
        files, self._text = images_and_text(options.calibration_paths)
        self._images = ImageSource(checkpoint, model.config.vision_config, options, files)
        self._text_tower, self._vision_tower = _TextTower(model), _VisionTower(model)
        self._max_tokens = length_bound(model.text_model, options.max_tokens, 128, "max_tokens")
        if self._tokenizer is None:
            tokens = random_tokens(model.text_model, _HELD_OUT, min(self._max_tokens, 16))
        else:
            tokens = held_out_batch(model, self._tokenizer)["input_ids"][:, : self._max_tokens]
        self._texts = tokens, torch.ones_like(tokens)
        self._pixels = torch.cat([*self._images.photos()])

    def evaluations(self) -> list[Evaluation]:
        tokenizer, photos = self._tokenizer, self._pixels.split(1)
        texts = held_out_inputs(self.model.text_model, tokenizer, self._max_tokens, pairs=False)

        def embed(text: Tokens) -> Any:
            return self._text_tower(text["input_ids"], torch.ones_like(text["input_ids"]))

        rows = "rows of random tokens" if tokenizer is None else "held-out texts"
        described = f"{len(photos)} photographs"
        return [
            Evaluation(Embeddings(), texts, f"{len(texts)} {rows}", embed),
            Evaluation(Embeddings(), photos, described, self._vision_tower, prefix="image_"),
        ]

    def calibration(self) -> Batch:
        def run_both() -> None:
            if images := self._images.calibration(_MOST_IMAGES):
                self._vision_tower(torch.cat(images))
            if self._tokenizer is not None or self._text is not None:
                tokens = calibration_tokens(self.model, self._tokenizer, self._text)["input_ids"]
                self._text_tower(tokens, torch.ones_like(tokens))

        return run_both

    def trace(self) -> dict[str, Method]:
        batch, sizes = batch_size(self.options.max_batch)
        lengths = sizes | ({1: Dim("tokens", max=self._max_tokens)} if self._max_tokens > 2 else {})
        texts = tuple(each[:batch] for each in self._texts)
        pixels, model = self._pixels[:batch], self.model
        text = torch.export.export(self._text_tower, texts, dynamic_shapes=(lengths, lengths))
        vision = torch.export.export(self._vision_tower, (pixels,), dynamic_shapes=(sizes,))
        return {
            "text_encoder": Method(
                text, (texts, {}), lambda: model.get_text_features(*texts).pooler_output
            ),
            "vision_encoder": Method(
                vision, ((pixels,), {}), lambda: model.get_image_features(pixels).pooler_output
            ),
        }

    def task(self) -> str:
        return "zero-shot-image-classification"

    def metadata(self) -> dict[str, Any]:
        """A pair's logit is the cosine of its two vectors times the scale, plus the bias."""
        if (scale := getattr(self.model, "logit_scale", None)) is None:
            return {}
        bias = getattr(self.model, "logit_bias", 0.0)
        return {"get_logit_scale": float(scale.exp()), "get_logit_bias": float(bias)}

    def processors(self) -> list[Any]:
        return [self._images.processor, self._tokenizer]
