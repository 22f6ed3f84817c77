"""Exports an image model, as pixels to a list of its results."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vkq import recipes
from vkq._cli.output import stage
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.data.images import calibration_batches, preprocessor, synthetic_images
from vkq._models.distance import cosine_distance, warnings_about
from vkq._models.quantizing import quantize
from vkq._models.sizes import batch_size
from vkq._models.traced import Exported, Method

_HELD_OUT = 4
_FEWEST_TO_SPARE = 8 * _HELD_OUT  # with fewer images, calibration needs them all
_MOST_IN_ONE_BATCH = 32


class _ImageModel(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> list[Tensor]:
        return _results_in(self.model(pixel_values))


def _results_in(outputs: Any) -> list[Tensor]:
    """A detector with a decoder also returns much that only training needs."""
    if "encoder_last_hidden_state" in outputs and "pred_boxes" in outputs:
        return [outputs[name] for name in ("logits", "pred_boxes", "pred_masks") if name in outputs]
    return tree_leaves(outputs)


def export_image_model(model: Any, options: Namespace, files: list[Path]) -> Exported:
    batch, sizes = batch_size(options)
    shapes = (sizes,) if sizes else None
    prepare, example = preprocessor(options.model, model.config, required=bool(files))
    images = list(calibration_batches(files, prepare))
    if len(images) >= _FEWEST_TO_SPARE:
        images, held_out, kind = images[:-_HELD_OUT], images[-_HELD_OUT:], "held-out"
    else:
        held_out, kind = [prepare(each) for each in synthetic_images(_HELD_OUT)], "synthetic"
    wrapped: torch.nn.Module = _ImageModel(model)

    def results() -> Tensor:
        return torch.cat([wrapped(each.repeat(batch, 1, 1, 1))[0][:1] for each in held_out])

    expected = None if is_quantized(model) else results()
    example, warnings, is_static = example.repeat(batch, 1, 1, 1), [], options.scheme == "int8"
    if is_static:
        with stage(f"calibrating static int8 on {len(images)} images"):
            batches = [each.repeat(batch, 1, 1, 1) for each in images]
            wrapped = recipes.quantize_static(wrapped, batches, dynamic_shapes=shapes)
            example = batches[0]
    else:
        together = torch.cat(images[:_MOST_IN_ONE_BATCH]) if images else None
        warnings = quantize(model, options, lambda: together)
    distance = None
    if expected is not None:
        distance = cosine_distance(expected, results()) | {"inputs": f"{_HELD_OUT} {kind} images"}
        warnings += warnings_about(distance, options)
    with stage(f"exporting, for images of {list(example.shape[1:])}"):
        program = torch.export.export(wrapped, (example,), dynamic_shapes=shapes)
    # Static int8 exists only as a graph, which transformers cannot call.
    original_results = None if is_static else lambda: _results_in(model(pixel_values=example))
    forward = Method(program, ((example,), {}), original_results)
    return Exported({"forward": forward}, warnings, distance)
