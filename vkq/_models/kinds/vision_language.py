"""Exports a vision-language model: MultimodalRunner's methods, and `forward` for text alone."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vkq import recipes
from vkq._cli.output import stage
from vkq._models.adapters.multimodal import VisionEncoder
from vkq._models.cache_check import check_decoder
from vkq._models.checkpoints.processors import load_processor
from vkq._models.data.images import (
    calibration_batches,
    images_and_text,
    preprocessor,
    synthetic_images,
)
from vkq._models.distance import cosine_distance, warnings_about
from vkq._models.kinds.decoder import decoder_settings, export_decoder
from vkq._models.traced import Exported, Method

_MOST_IMAGES = 8


def export_vision_language(model: Any, options: Namespace) -> Exported:
    files, text = images_and_text(options.calibration or [])
    tower = VisionEncoder(model)
    pixels = expected = None
    # Some towers need the layout of each image beside its pixels, which the runner does not give.
    with suppress(TypeError, ValueError, RuntimeError, IndexError, AttributeError):
        prepare, _ = preprocessor(options.model, model.config.vision_config, required=bool(files))
        pixels = prepare(next(synthetic_images(1)))
        expected = tower(pixels)
    if pixels is None or expected is None:
        exported = export_decoder(model, options, text)
        exported.warnings.append(
            "the vision tower does not run on an image alone, so only text is exported"
        )
        return exported

    processor = load_processor(options.model)
    # The runner gives the decoder all of an image's embeddings in one call.
    image_tokens = expected.shape[1]
    context, max_tokens, logits = decoder_settings(model, options)
    max_tokens = max(max_tokens, image_tokens)
    kv_cache = options.kv_cache or check_decoder(model, context, max_tokens)
    options = Namespace(**vars(options) | {"max_tokens": max_tokens, "kv_cache": kv_cache})
    images = list(calibration_batches(files[:_MOST_IMAGES], prepare))
    exported = export_decoder(model, options, text, _running(tower, images))
    if exported.distance:
        found = cosine_distance(expected[0], tower(pixels)[0])
        exported.distance["image_cosine"] = found["cosine"]
        exported.warnings.extend(
            w for w in warnings_about(found, options) if w not in exported.warnings
        )

    with stage(f"exporting, for images of {list(pixels.shape[1:])} as {image_tokens} tokens"):
        programs = recipes.export_multimodal(
            model, pixels, context, max_tokens, kv_cache=kv_cache, logits=logits
        )
    forward = exported.methods["forward"]
    assert forward.example is not None
    tokens, positions = forward.example[1].values()
    embeddings = model.get_input_embeddings()(tokens)
    methods = {
        "vision_encoder": Method(programs["vision_encoder"], ((pixels,), {})),
        "token_embedding": Method(programs["token_embedding"], ((tokens,), {})),
        "text_decoder": replace(
            forward, program=programs["text_decoder"], example=((embeddings, positions), {})
        ),
    }
    exported.companions.append(processor)
    return replace(exported, methods=exported.methods | methods)


def _running(tower: VisionEncoder, images: list[Tensor]) -> Callable[[], object] | None:
    return (lambda: tower(torch.cat(images))) if images else None
