"""An image model such as a classifier or a detector, as pixels to a list of its results."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vkq._models.checkpoints.heads import task_of
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.images import ImageSource, image_files
from vkq._models.distance import Distance, cosine_distance
from vkq._models.kind import KINDS, Kind, describe_call
from vkq._models.options import ExportOptions
from vkq._models.sizes import batch_size
from vkq._models.traced import Method
from vkq._progress import stage
from vkq._quantize.calibration import Batch
from vkq._quantize.static_int8 import quantize_static

_HELD_OUT = 4
_FEWEST_TO_SPARE = 8 * _HELD_OUT  # with fewer images, calibration needs them all
_MOST_IN_ONE_BATCH = 32


class _ImageModel(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> list[Tensor]:
        return tree_leaves(_for_inference(self.model(pixel_values)))


def _for_inference(outputs: Any) -> Any:
    """Leaves out what a detector with a decoder returns only for training."""
    if "encoder_last_hidden_state" in outputs and "pred_boxes" in outputs:
        return {n: outputs[n] for n in ("logits", "pred_boxes", "pred_masks") if n in outputs}
    return outputs


@KINDS.register("image")
class ImageKind(Kind):
    noun = "an image model"
    shaping_options = ("max_batch",)
    takes_static_int8 = True

    @staticmethod
    def matches(checkpoint: Checkpoint) -> bool:
        return bool(checkpoint.model.main_input_name == "pixel_values")

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        super().__init__(checkpoint, options)
        self._batch, sizes = batch_size(options.max_batch)
        self._shapes = (sizes,) if sizes else None
        files = image_files(options.calibration_paths)
        self._source = ImageSource(checkpoint, self.model.config, files)
        self._images = self._source.calibration(len(files))
        if len(self._images) >= _FEWEST_TO_SPARE:
            self._images, self._held_out = self._images[:-_HELD_OUT], self._images[-_HELD_OUT:]
            self._described = f"{_HELD_OUT} held-out images"
        else:
            self._held_out = list(self._source.synthetic(_HELD_OUT).split(1))
            self._described = f"{_HELD_OUT} synthetic images"
        self._example = self._as_batch(self._source.example)
        self._module: torch.nn.Module = _ImageModel(self.model)
        self._call = describe_call(["pixel_values"], _for_inference(self.model(self._example)))
        if self._source.is_stretched:
            height, width = self._example.shape[2:]
            self.warnings.append(
                f"the file takes images of {width}x{height}, so its processor stretches each to "
                "that. The model's own processor keeps their proportions"
            )

    def _as_batch(self, pixels: Tensor) -> Tensor:
        return pixels.repeat(self._batch, 1, 1, 1)

    def held_out_results(self) -> Tensor:
        return torch.cat([self._module(self._as_batch(each))[0][:1] for each in self._held_out])

    def calibration(self) -> Batch | None:
        return torch.cat(self._images[:_MOST_IN_ONE_BATCH]) if self._images else None

    def quantize(self) -> None:
        if self.scheme != "int8":
            super().quantize()
            return
        with stage(f"calibrating static int8 on {len(self._images)} images"):
            batches = [self._as_batch(each) for each in self._images]
            self._module = quantize_static(self._module, batches, dynamic_shapes=self._shapes)
            self._example = batches[0]

    def distance(self, float_results: Tensor) -> Distance:
        cosine = cosine_distance(float_results, self.held_out_results())
        return {"cosine": cosine, "inputs": self._described}

    def trace(self) -> dict[str, Method]:
        example = self._example
        program = torch.export.export(self._module, (example,), dynamic_shapes=self._shapes)
        # Static int8 exists only as a graph, which transformers cannot call.
        is_static = self.scheme == "int8"
        original = None if is_static else lambda: _for_inference(self.model(pixel_values=example))
        return {"forward": Method(program, ((example,), {}), original)}

    def task(self) -> str:
        return task_of(self.model, "image-feature-extraction")

    def metadata(self) -> dict[str, Any]:
        return self._call

    def processors(self) -> list[Any]:
        return [self._source.processor]
