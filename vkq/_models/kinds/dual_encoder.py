"""Exports a model such as CLIP or SigLIP, with a method for each tower."""

from argparse import Namespace
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim

from vkq._cli.output import stage
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.images import (
    calibration_batches,
    images_and_text,
    preprocessor,
    synthetic_images,
)
from vkq._models.data.texts import calibration_batch, held_out_batch
from vkq._models.distance import cosine_distance, warnings_about
from vkq._models.quantizing import quantize
from vkq._models.sizes import batch_size, length_bound, random_tokens
from vkq._models.traced import Exported, Method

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


def export_towers(model: Any, options: Namespace) -> Exported:
    files, text = images_and_text(options.calibration or [])
    tokenizer = load_tokenizer(options.model)
    text_tower, vision_tower = _TextTower(model), _VisionTower(model)
    max_tokens = length_bound(model.text_model, options.max_tokens, 128, "--max-tokens")
    prepare, _ = preprocessor(options.model, model.config.vision_config, required=bool(files))
    pixels = torch.cat([prepare(each) for each in synthetic_images(_HELD_OUT)])
    if tokenizer is None:
        tokens = random_tokens(model.text_model, _HELD_OUT, min(max_tokens, 16))
    else:
        tokens = held_out_batch(model, tokenizer)["input_ids"][:, :max_tokens]
    texts = tokens, torch.ones_like(tokens)

    def run_both() -> None:
        if images := list(calibration_batches(files[:_MOST_IMAGES], prepare)):
            vision_tower(torch.cat(images))
        if tokenizer is not None or text is not None:
            batch = calibration_batch(model, tokenizer, text, None)["input_ids"]
            text_tower(batch, torch.ones_like(batch))

    expected = None if is_quantized(model) else (text_tower(*texts), vision_tower(pixels))
    warnings, distance = quantize(model, options, lambda: run_both), None
    if expected is not None:
        distance = cosine_distance(expected[0], text_tower(*texts))
        distance["image_cosine"] = cosine_distance(expected[1], vision_tower(pixels))["cosine"]
        distance["inputs"] = f"{len(tokens)} held-out texts"
        warnings += warnings_about(distance, options)

    batch, sizes = batch_size(options)
    lengths = sizes | ({1: Dim("tokens", max=max_tokens)} if max_tokens > 2 else {})
    calls = {
        "text_encoder": (text_tower, tuple(each[:batch] for each in texts), (lengths, lengths)),
        "vision_encoder": (vision_tower, (pixels[:batch],), (sizes,)),
    }
    with stage(f"exporting, for {max_tokens} tokens and images of {list(pixels.shape[1:])}"):
        methods = {
            name: Method(torch.export.export(tower, args, dynamic_shapes=shapes), (args, {}))
            for name, (tower, args, shapes) in calls.items()
        }
    return Exported(methods, warnings, distance, _scoring(model), tokenizer)


def _scoring(model: Any) -> dict[str, float]:
    """A pair's logit is the cosine of its two vectors times the scale, plus the bias."""
    scale, bias = getattr(model, "logit_scale", None), getattr(model, "logit_bias", 0.0)
    return (
        {}
        if scale is None
        else {"get_logit_scale": float(scale.exp()), "get_logit_bias": float(bias)}
    )
