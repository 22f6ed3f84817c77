"""A vision-language model: MultimodalRunner's three methods, and `forward` for text alone."""

from dataclasses import replace
from math import isqrt
from typing import Any

import torch
from torch import Tensor

from vkq._errors import first_line, is_refusal
from vkq._models.adapters.multimodal import EmbeddingsDecoder
from vkq._models.adapters.vision_towers import takes_patches, tower_of
from vkq._models.cache_check import rehearse, trace_and_check
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.checkpoints.processors import load_processor
from vkq._models.data.images import ImageSource, images_and_text
from vkq._models.kind import KINDS
from vkq._models.kinds.decoder import AUDIO_TOWER, DecoderKind
from vkq._models.left_out import LeftOut, tower_name
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.vectors import Vectors
from vkq._models.options import ExportOptions
from vkq._models.traced import Call, Method
from vkq._quantize.batches import Batch

_MOST_IMAGES = 8
_LONGEST_TEXT = 2048  # in one call, as ExecuTorch's runner passes each text whole
_MOST_BLOCKS = 16  # along a side, for a tower that takes any size. Each block is a token.


@KINDS.register("vision_language")
class VisionLanguageKind(DecoderKind):
    shaping_options = (*DecoderKind.shaping_options, "image_size")
    priority = 2
    lost_towers = AUDIO_TOWER

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        model = checkpoint.model
        if not (DecoderKind.matches(checkpoint, left_out) and hasattr(model, "get_image_features")):
            return False
        tower = tower_name(model, "image")
        return tower is not None and not left_out.has(tower)

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        model, config = self.model, self.model.config.vision_config
        if takes_patches(model.config) and options.image_size is None:
            blocks = min(_MOST_BLOCKS, max(isqrt(self.context) // 2, 1))
            side = blocks * config.spatial_merge_size * config.patch_size
            options = replace(options, image_size=side)
        self._processor = load_processor(checkpoint.files, checkpoint.image_processor)
        try:
            self._images = ImageSource(checkpoint, config, options, self._image_files)
            self._pixels = self._images.example
            self._tower = tower_of(model, self._pixels)
            # The runner gives the decoder all of an image's embeddings in one call.
            self.max_tokens = max(self.max_tokens, self._tower(self._pixels)[0].shape[1])
            if self.max_tokens >= self.context:
                raise ValueError(f"`context` must be above an image's {self.max_tokens} tokens")
            rehearse(self._decoder(None))
        except (TypeError, ValueError, RuntimeError, LookupError, AttributeError) as error:
            cause = first_line(error)
            if not is_refusal(error):
                cause = f"vkq does not support this form of vision tower ({cause})"
            left_out.allow([str(tower_name(model, "image"))], cause)
            raise

    def _decoder(self, kv_cache: str | None) -> EmbeddingsDecoder:
        settings = self.context, self.max_tokens, kv_cache, self.logits
        longest_text = min(self.context - 1, _LONGEST_TEXT)
        return EmbeddingsDecoder(self.model, self._pixels, *settings, longest_text)

    def _read_text(self) -> str | None:
        self._image_files, text = images_and_text(self.options.calibration_paths)
        return text

    def evaluations(self) -> list[Evaluation]:
        photos = [*self._images.photos()]
        described = f"{len(photos)} photographs"
        of_tower = Evaluation(Vectors(), photos, described, self._all_features, prefix="image_")
        return [*super().evaluations(), of_tower]

    def _all_features(self, pixels: Tensor) -> Tensor:
        return torch.cat(self._tower(pixels))

    def calibration(self) -> Batch:
        images, tokens = self._images.calibration(_MOST_IMAGES), super().calibration()
        if not images:
            return tokens
        assert isinstance(tokens, dict)

        def run_both() -> None:
            self._tower.run_batch(torch.cat(images))
            self.model(**tokens)

        return run_both

    def trace(self) -> dict[str, Method]:
        forward, decoder = super().trace()["forward"], self._decoder(self.kv_cache)
        programs = trace_and_check(decoder)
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
            "text_decoder": replace(
                forward,
                program=programs["text_decoder"],
                example=call,
                prepare=lambda: decoder.methods()["token_embedding"](tokens),
            ),
        }

    def _own_features(self) -> Any:
        """Returns the image's embeddings as the model's own function gives them."""
        features = self.model.get_image_features(**self._tower.own_inputs(self._pixels))
        return features.pooler_output[0][None]

    def task(self) -> str:
        return "image-text-to-text"

    def processors(self) -> list[Any]:
        return [self._processor, *super().processors()]
