"""A vision-language model: MultimodalRunner's three methods, and `forward` for text alone."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vkq._models.adapters.multimodal import EmbeddingsDecoder, VisionEncoder
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.checkpoints.processors import load_image_processor, load_processor
from vkq._models.data.images import ImageSource, images_and_text
from vkq._models.distance import Distance, cosine_distance
from vkq._models.kind import KINDS
from vkq._models.kinds.decoder import DecoderKind
from vkq._models.options import ExportOptions
from vkq._models.traced import Call, Method
from vkq._quantize.calibration import Batch

_MOST_IMAGES = 8


@KINDS.register("vision_language")
class VisionLanguageKind(DecoderKind):
    priority = 2

    @staticmethod
    def matches(checkpoint: Checkpoint) -> bool:
        """Not if the tower needs more than pixels, which is all that the runner gives it."""
        model = checkpoint.model
        if not (DecoderKind.matches(checkpoint) and hasattr(model, "get_image_features")):
            return False
        load_image_processor(checkpoint.files)  # a damaged file is an error, not another kind
        try:
            VisionEncoder(model)(ImageSource(checkpoint, model.config.vision_config, []).example)
        except (TypeError, ValueError, RuntimeError, IndexError, AttributeError):
            return False
        return True

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        super().__init__(checkpoint, options)
        self._images = ImageSource(checkpoint, self.model.config.vision_config, self._image_files)
        self._processor = load_processor(checkpoint.files)
        self._tower, self._pixels = VisionEncoder(self.model), self._images.synthetic(1)
        self._float_embeddings = self._tower(self._pixels)[0]
        # The runner gives the decoder all of an image's embeddings in one call.
        self.max_tokens = max(self.max_tokens, len(self._float_embeddings))
        if self.max_tokens >= self.context:
            raise ValueError(f"`context` must be above an image's {self.max_tokens} tokens")

    def _read_text(self) -> str | None:
        self._image_files, text = images_and_text(self.options.calibration_paths)
        return text

    def calibration(self) -> Batch:
        images, tokens = self._images.calibration(_MOST_IMAGES), super().calibration()
        if not images:
            return tokens
        assert isinstance(tokens, dict)
        return lambda: (self._tower(torch.cat(images)), self.model(**tokens))

    def distance(self, float_results: list[Tensor]) -> Distance:
        cosine = cosine_distance(self._float_embeddings, self._tower(self._pixels)[0])
        return super().distance(float_results) | {"image_cosine": cosine}

    def trace(self) -> dict[str, Method]:
        forward = super().trace()["forward"]
        settings = self.context, self.max_tokens, self.kv_cache, self.logits
        programs = EmbeddingsDecoder(self.model, *settings).trace_all(self._pixels)
        assert forward.example is not None
        tokens, positions = forward.example[1].values()
        embeddings, pixels = self.model.get_input_embeddings()(tokens), self._pixels
        call: Call = (embeddings, positions), {}
        return {
            "forward": forward,
            "vision_encoder": Method(
                programs["vision_encoder"], ((pixels,), {}), self._own_features
            ),
            "token_embedding": Method(
                programs["token_embedding"], ((tokens,), {}), lambda: embeddings
            ),
            "text_decoder": replace(forward, program=programs["text_decoder"], example=call),
        }

    def _own_features(self) -> Any:
        """Returns the image's embeddings as the model's own function gives them."""
        has_tiles = hasattr(self.model.base_model, "connector")
        features = self.model.get_image_features(self._pixels[None] if has_tiles else self._pixels)
        return features.pooler_output[0][None]

    def task(self) -> str:
        return "image-text-to-text"

    def processors(self) -> list[Any]:
        return [self._processor, *super().processors()]
