"""Quantizes and exports a language model, a text encoder or an image model from transformers."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from vkq import recipes
from vkq_cli.arguments import refuse_flags
from vkq_cli.exported import Exported
from vkq_cli.hugging_face.checkpoint import OTHERWISE, is_quantized, load_model
from vkq_cli.hugging_face.encoders import export_encoder
from vkq_cli.hugging_face.images import calibration_batches, image_files, preprocessor
from vkq_cli.hugging_face.sizes import batch_size, length_bound, random_tokens
from vkq_cli.output import CommandError, stage
from vkq_schemes import DEFAULT_SCHEME


class _ImageModel(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> list[torch.Tensor]:
        return tree_leaves(self.model(pixel_values))


def export_pretrained(options: Namespace) -> Exported:
    if (options.scheme == "int8") != bool(options.calibration):
        raise CommandError("--scheme int8 and --calibration IMAGES go together")
    files = image_files(options.calibration or [])
    model = load_model(options.model)
    if is_quantized(model) and options.scheme != "float":
        refuse_flags(options, ["scheme"], "a checkpoint that is quantized already")
    if model.main_input_name == "pixel_values":
        refuse_flags(options, ["max_tokens", "context", "token_type_ids"], "an image model")
        return _export_image_model(model, options, files)
    if model.main_input_name != "input_ids":
        raise CommandError(f"{options.model} takes neither tokens nor images: {OTHERWISE}")
    if options.scheme == "int8":
        raise CommandError("static int8 is for image models; for text, use 8da8w or 8da4w")
    if model.can_generate():
        refuse_flags(options, ["max_batch", "token_type_ids"], "a language model")
        return _export_decoder(model, options)
    refuse_flags(options, ["context"], "a text encoder")
    _quantize(model, options)
    return export_encoder(model, options)


def _quantize(model: Any, options: Namespace) -> None:
    scheme = options.scheme or DEFAULT_SCHEME
    if scheme != "float" and not is_quantized(model):
        with stage(f"quantizing linear layers and embeddings to {scheme}"):
            recipes.quantize(model, scheme)


def _export_decoder(model: Any, options: Namespace) -> Exported:
    context = length_bound(model, options.context, 2048, "--context")
    max_tokens = options.max_tokens or min(128, context - 1)
    if not 3 <= max_tokens < context:
        raise CommandError(f"--max-tokens must be at least 3 and below the context of {context}")
    tokens = random_tokens(model, 1, min(max_tokens, 16))
    _quantize(model, options)
    with stage(f"exporting, for {max_tokens} tokens a call and a context of {context}"):
        program = recipes.export_decoder(model, context, max_tokens)
    inputs = {"input_ids": tokens, "cache_position": torch.arange(tokens.shape[1])}
    return Exported(program, ((), inputs), lambda: model(tokens, use_cache=False).logits)


def _export_image_model(model: Any, options: Namespace, files: list[Path]) -> Exported:
    batch, sizes = batch_size(options)
    shapes = (sizes,) if sizes else None
    prepare, example = preprocessor(options.model, model.config, required=bool(files))
    wrapped: torch.nn.Module = _ImageModel(model)
    example = example.repeat(batch, 1, 1, 1)
    if files:
        with stage(f"calibrating static int8 on {len(files)} images"):
            batches = [each.repeat(batch, 1, 1, 1) for each in calibration_batches(files, prepare)]
            wrapped = recipes.quantize_static(wrapped, batches, dynamic_shapes=shapes)
            example = batches[0]
    else:
        _quantize(model, options)
    with stage(f"exporting, for images of {list(example.shape[1:])}"):
        program = torch.export.export(wrapped, (example,), dynamic_shapes=shapes)
    # Static int8 exists only as a graph, which transformers cannot call.
    original_results = None if files else lambda: model(pixel_values=example)
    return Exported(program, ((example,), {}), original_results)
