"""A vision-language model as the three methods of ExecuTorch's MultimodalRunner."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.nn import Module

from vkq._models.adapters.decoder import (
    EXAMPLE_TOKENS,
    Call,
    Conversation,
    Decoder,
    Trial,
    example_tokens,
)
from vkq._models.adapters.image_calls import GridPositions, LastEmbedded
from vkq._models.adapters.vision_towers import Tower, tower_of
from vkq._models.tracing import trace

# The keywords by which transformers tells a decoder which of its tokens are an image's.
_SEES_WHOLE_IMAGE, _HAS_GRID = "token_type_ids", "mm_token_type_ids"


class _VisionEncoder(Module):
    def __init__(self, tower: Tower, last: LastEmbedded | None) -> None:
        super().__init__()
        self.tower, self.last = tower, last

    def forward(self, pixel_values: Tensor) -> Tensor:
        results: list[Tensor] = self.tower(pixel_values)
        for held, result in zip(self.last.image if self.last else [], results, strict=False):
            held.write(result)
        return results[0]


class _TokenEmbedding(Module):
    def __init__(self, model: Any, last: LastEmbedded | None) -> None:
        super().__init__()
        self.table, self.last = model.get_input_embeddings(), last

    def forward(self, input_ids: Tensor) -> Tensor:
        embeddings: Tensor = self.table(input_ids)
        if self.last:
            self.last.text.write(embeddings)
        return embeddings


class EmbeddingsDecoder(Decoder):
    def __init__(
        self,
        model: Any,
        pixels: Tensor,
        context: int,
        max_tokens: int,
        kv_cache: str | None,
        logits: str,
        longest_text: int = 0,
    ) -> None:
        """`pixels` are an example image, of [1, 3, H, W].

        A call may have up to `longest_text` tokens, and then gives the logits of its last
        `max_tokens`, since all of them could take gigabytes.
        """
        self._most_logits = max_tokens if logits == "all" and longest_text > max_tokens else None
        max_tokens = max(max_tokens, longest_text)
        super().__init__(model, context, max_tokens, kv_cache, logits)
        self.tower, self._pixels = tower_of(self.model, pixels), pixels
        with torch.no_grad():
            results = self.tower(pixels)
        if (count := results[0].shape[1]) > max_tokens:
            raise ValueError(f"`max_tokens` must be at least an image's {count} tokens")
        keywords = inspect.signature(model.forward).parameters
        self._type_names = [name for name in (_SEES_WHOLE_IMAGE, _HAS_GRID) if name in keywords]
        self.last = LastEmbedded(results, max_tokens) if self._type_names else None
        grid = self.tower.grid_positions
        self.grid_positions = None if grid is None else GridPositions(grid, context, max_tokens)

    def forward(self, embeddings: Tensor, cache_position: Tensor) -> Tensor:
        inputs: dict[str, Any] = {"inputs_embeds": embeddings}
        if self._most_logits:
            # By indices, since tracing cannot tell that such a slice keeps more than one token.
            count = embeddings.shape[1]
            kept = torch.sym_min(count, self._most_logits)
            inputs["logits_to_keep"] = torch.arange(kept) + (count - kept)
        if self.last is None:
            return self._logits(cache_position, None, None, **inputs)
        positions, is_image = self.last.checked(cache_position, embeddings)
        as_block = is_image if _SEES_WHOLE_IMAGE in self._type_names else None
        rotary = partial(self.grid_positions, is_image=is_image) if self.grid_positions else None
        with self.last.adding_features(self.model, is_image):
            return self._logits(positions, as_block, rotary, **inputs)

    def methods(self) -> dict[str, Module]:
        return {
            "vision_encoder": _VisionEncoder(self.tower, self.last),
            "token_embedding": _TokenEmbedding(self.model, self.last),
            "text_decoder": self,
        }

    def trace(self) -> dict[str, ExportedProgram]:
        tokens, along_text = example_tokens(), {1: self._tokens}
        embeddings = self.model.get_input_embeddings()(tokens).detach()
        calls: dict[str, tuple[Any, Any]] = {
            "vision_encoder": ((self._pixels,), None),
            "token_embedding": ((tokens,), (along_text,)),
            "text_decoder": (
                (embeddings, torch.arange(EXAMPLE_TOKENS)),
                (along_text, {0: self._tokens}),
            ),
        }
        return {
            name: trace(method, calls[name][0], {}, calls[name][1])
            for name, method in self.methods().items()
        }

    def begin(self, call: Call) -> Conversation:
        def decode(tokens: Tensor, positions: Tensor) -> Tensor:
            return call("text_decoder", call("token_embedding", tokens), positions)

        return Conversation(decode, lambda tokens: {"input_ids": tokens})

    def other_trials(self, call: Call) -> Iterator[Trial]:
        """Yields the logits after a token, an image and another token."""
        decode, token = self.begin(call).decode, example_tokens()[:, :1]
        image = call("vision_encoder", self._pixels)
        count = image.shape[1]
        if count + 2 > self.context:
            raise ValueError(f"`context` must have room for a text and an image's {count} tokens")
        first, middle, last = torch.arange(count + 2).split([1, count, 1])
        decode(token, first)
        after_image = call("text_decoder", image, middle)[0, -1]
        actual = torch.stack([after_image, decode(token, last)[0, -1]])

        image_token = self.model.config.image_token_id
        tokens = torch.cat([token, torch.full([1, count], image_token), token], 1)
        types = dict.fromkeys(self._type_names, (tokens == image_token).long())
        own = self.model(input_ids=tokens, **types, **self.tower.own_inputs(self._pixels))
        if hasattr(self.model.base_model, "rope_deltas"):
            self.model.base_model.rope_deltas = None  # or later texts would start from this image
        yield Trial("after an image", actual, own.logits[0, -2:])
