"""An image model such as a classifier or a detector, as pixels to a list of its results."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.nn.functional import interpolate
from torch.utils._pytree import tree_leaves

from vkq._errors import first_line
from vkq._format import OUTPUT_NAMES
from vkq._format.schemes import CAUTIOUS_SCHEME
from vkq._models.adapters.symbolic_sizes import keeping_sizes_symbolic
from vkq._models.checkpoints.heads import task_of
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.images import ImageSource, image_files
from vkq._models.kind import KINDS, Kind, describe_call
from vkq._models.left_out import LeftOut
from vkq._models.measures.boxes import Boxes
from vkq._models.measures.distributions import Classes
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.vectors import DepthMaps, Embeddings, Scores, Vectors
from vkq._models.options import ExportOptions
from vkq._models.sizes import batch_size
from vkq._models.traced import Method
from vkq._progress import stage
from vkq._quantize.batches import Batch
from vkq._quantize.static_int8 import quantize_static
from vkq.partitioner.bounds import check_no_size_is_pinned

_HELD_OUT = 4
_FEWEST_TO_SPARE = 8 * _HELD_OUT  # with fewer images, calibration needs them all
_MOST_IN_ONE_BATCH = 32
_ANY_SIZE = "interpolate_pos_encoding"  # the keyword that lets a ViT take another size


class _ImageModel(torch.nn.Module):
    """It returns a plain list. An ETRecord that names transformers' classes needs them to load."""

    def __init__(self, model: torch.nn.Module, is_resized: bool) -> None:
        super().__init__()
        can_resize = _ANY_SIZE in inspect.signature(model.forward).parameters
        self.model, self._keywords = model, {_ANY_SIZE: True} if is_resized and can_resize else {}

    def forward(self, pixel_values: Tensor) -> list[Tensor]:
        return tree_leaves(self.outputs(pixel_values))

    def outputs(self, pixel_values: Tensor) -> Any:
        """Returns the model's own, but for what a detector with a decoder adds for training."""
        outputs = self.model(pixel_values, **self._keywords)
        if "encoder_last_hidden_state" in outputs and "pred_boxes" in outputs:
            return {n: outputs[n] for n in ("logits", "pred_boxes", "pred_masks") if n in outputs}
        return outputs


@KINDS.register("image")
class ImageKind(Kind):
    noun = "an image model"
    shaping_options = ("max_batch", "image_size")
    takes_static_int8 = True

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        model = checkpoint.model
        return model.main_input_name == "pixel_values" and not model.can_generate()

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        if self.task() == "object-detection":
            self.scheme = options.scheme or CAUTIOUS_SCHEME
        files = image_files(options.calibration_paths)
        own = files[-_HELD_OUT:] if len(files) >= _FEWEST_TO_SPARE else []
        config = getattr(self.model.config, "vision_config", self.model.config)
        self._source = ImageSource(
            checkpoint, config, options, files[: len(files) - len(own)], may_vary=True
        )
        self._own_held_out = self._source.read(own)
        self._batch, sizes = batch_size(options.max_batch)
        self._shapes = (sizes | self._source.dynamic_sides,)
        self._example = self._as_batch(self._source.example)
        self._float = _ImageModel(self.model, is_resized=options.image_size is not None)
        self._module: torch.nn.Module = self._float  # static int8 replaces it by a graph
        with self._advising_one_size():
            self._call = describe_call(["pixel_values"], self._float.outputs(self._example))

    @contextmanager
    def _advising_one_size(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            if not self._source.dynamic_sides:
                raise
            raise ValueError(
                f"the processor gives images of many sizes, and {type(self.model).__name__} cannot "
                f"take them all ({first_line(error)}). Choose one as `image_size`"
            ) from error

    def _as_batch(self, pixels: Tensor) -> Tensor:
        return pixels.repeat(self._batch, 1, 1, 1)

    def _results(self, pixels: Tensor) -> dict[str, Tensor]:
        """Returns the first result of each name, for one image."""
        results = self._module(pixels if self._module is self._float else self._as_batch(pixels))
        named = [*zip(self._call[OUTPUT_NAMES], results, strict=True)]
        return {name: result[:1] for name, result in reversed(named)}

    def evaluations(self) -> list[Evaluation]:
        task, processor = self.task(), self._source.processor
        photos = [*self._source.photos(with_details=task == "image-classification")]
        described = f"{len(photos)} photographs"
        if self._own_held_out:
            described += f" and {len(self._own_held_out)} held-out images"
        evaluation = partial(Evaluation, samples=photos + self._own_held_out, described=described)
        first = self._call[OUTPUT_NAMES][0]

        def first_result(pixels: Tensor) -> Tensor:
            return self._results(pixels)[first]

        if task == "object-detection" and hasattr(processor, "post_process_object_detection"):
            return [evaluation(Boxes(processor), run=self._results)]
        if task == "image-classification" and self.model.config.num_labels == 1:
            return [evaluation(Scores(), run=first_result)]
        if task == "image-segmentation" and self.model.config.num_labels == 1:
            return [evaluation(Vectors(), run=first_result)]
        if task in ("image-classification", "image-segmentation") and first == "logits":
            return [evaluation(Classes(), run=lambda pixels: first_result(pixels).movedim(1, -1))]
        if "pooler_output" in self._call[OUTPUT_NAMES]:
            return [evaluation(Embeddings(), run=lambda p: self._results(p)["pooler_output"])]
        return [
            evaluation(DepthMaps() if task == "depth-estimation" else Vectors(), run=first_result)
        ]

    def calibration(self) -> Batch | None:
        images = self._source.calibration(_MOST_IN_ONE_BATCH)
        return (lambda: self._float(torch.cat(images))) if images else None

    def quantize_static(self) -> None:
        with stage("calibrating static int8"), keeping_sizes_symbolic(self.model):
            batches = [self._as_batch(each) for each in self._source.calibration(None)]
            if self._source.dynamic_sides:  # the first is traced, and its sides must differ
                batches[0] = interpolate(batches[0], self._example.shape[2:], mode="bilinear")
            self._module = quantize_static(self._module, batches, dynamic_shapes=self._shapes)
            self._example = batches[0]

    def trace(self) -> dict[str, Method]:
        example = self._example
        # Static int8 exists only as a graph, which transformers cannot call.
        original = None if self.scheme == "int8" else lambda: self._float.outputs(example)
        return {"forward": Method(self._program(), ((example,), {}), original)}

    def _program(self) -> ExportedProgram:
        with self._advising_one_size(), keeping_sizes_symbolic(self.model):
            program = torch.export.export(
                self._module, (self._example,), dynamic_shapes=self._shapes
            )
            check_no_size_is_pinned(program)
        return program

    def task(self) -> str:
        return task_of(self.model, "image-feature-extraction")

    def metadata(self) -> dict[str, Any]:
        return self._call

    def processors(self) -> list[Any]:
        return [self._source.processor]
