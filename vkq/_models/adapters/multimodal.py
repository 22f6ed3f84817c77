"""A vision-language model as the three methods of ExecuTorch's MultimodalRunner."""

from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from vkq._models.adapters.decoder import EXAMPLE_TOKENS, Decoder, example_tokens


class VisionEncoder(torch.nn.Module):
    """From one image, [1, 3, height, width], to embeddings that stand among the text's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> Tensor:
        inner = self.model.base_model
        if hasattr(inner, "connector"):
            # SmolVLM's and Idefics' own function first sorts out blank images, by their pixels.
            features = inner.connector(inner.vision_model(pixel_values).last_hidden_state)
        else:
            features = self.model.get_image_features(pixel_values).pooler_output
        embeddings: Tensor = features[0][None]
        return embeddings


class _TokenEmbedding(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.table = model.get_input_embeddings()

    def forward(self, input_ids: Tensor) -> Tensor:
        embeddings: Tensor = self.table(input_ids)
        return embeddings


class EmbeddingsDecoder(Decoder):
    def forward(self, embeddings: Tensor, cache_position: Tensor) -> Tensor:
        return self._logits(cache_position, inputs_embeds=embeddings)

    def trace_all(self, pixels: Tensor) -> dict[str, ExportedProgram]:
        table, tokens = _TokenEmbedding(self.model), example_tokens()
        call = table(tokens).detach(), torch.arange(EXAMPLE_TOKENS)
        along_text = {1: self._tokens}
        return {
            "vision_encoder": torch.export.export(VisionEncoder(self.model), (pixels,)),
            "token_embedding": torch.export.export(table, (tokens,), dynamic_shapes=(along_text,)),
            "text_decoder": torch.export.export(
                self, call, dynamic_shapes=(along_text, {0: self._tokens})
            ),
        }
