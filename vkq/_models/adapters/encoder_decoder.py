"""An encoder-decoder model as the two methods of ExecuTorch's speech runner.

`encoder` also projects its result to each cross-attention's keys and values. Those stay in buffers
that the methods share, so `text_decoder` refuses an `encoder_output` other than the last one.
"""

from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from transformers.cache_utils import Cache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from vkq._models.adapters.decoder import (
    EXAMPLE_TOKENS,
    Call,
    Conversation,
    Decoder,
    cache_in,
    example_tokens,
    with_cache,
)
from vkq._models.caches.kv_cache import CacheLayer, Places, as_cached
from vkq._models.caches.last_result import LastResult
from vkq._models.caches.positions import Positions
from vkq._models.tracing import trace
from vkq._models.unsuited import blaming
from vkq._ops.state import check

_STALE_SOURCE = (
    "encoder_output is not the result of the last call of 'encoder', "
    "whose keys and values the decoder reads: encode its source again"
)


def _cache_after_a_token(model: Any, encoded: BaseModelOutput) -> Any:
    """In an export, only the cross-attentions' projections remain of this call."""
    first = torch.zeros(1, 1, dtype=torch.int64)
    outputs = model(encoder_outputs=encoded, decoder_input_ids=first, use_cache=True)
    return cache_in(outputs)


class _FilledLayer(CacheLayer):
    def update(self, *_: object, **__: object) -> tuple[Tensor, ...]:
        raise ValueError("the model computes its cross-attention's keys anew for each token")


class _CrossCache(torch.nn.Module):
    def __init__(self, filled_layers: list[Any], length: int, dtype: torch.dtype) -> None:
        super().__init__()
        self._count = len(filled_layers)
        for i, layer in enumerate(filled_layers):
            for name in ("keys", "values"):
                _, heads, _, width = getattr(layer, name).shape
                empty = torch.zeros(1, heads, length, width, dtype=dtype)
                self.register_buffer(f"{name}_{i}", empty, persistent=False)

    def write(self, filled_layers: list[Any]) -> None:
        for i, layer in enumerate(filled_layers):
            for name in ("keys", "values"):
                new, held = getattr(layer, name), self.get_buffer(f"{name}_{i}")
                held.index_copy_(2, torch.arange(new.shape[2]), as_cached(new, held.dtype))

    def read(self, length: int, dtype: torch.dtype) -> Cache:
        def first_rows(name: str) -> Tensor:
            return self.get_buffer(name).narrow(2, 0, length).to(dtype)

        # With a position past 0, transformers takes the layers for filled.
        filled: Any = Places(1, torch.empty(0))  # type: ignore[arg-type]
        pairs = ((first_rows(f"keys_{i}"), first_rows(f"values_{i}")) for i in range(self._count))
        return Cache(layers=[_FilledLayer(*pair, filled, is_sliding=False) for pair in pairs])


class Encoder(torch.nn.Module):
    def __init__(
        self, model: Any, cross: _CrossCache, last_encoded: LastResult, positions: Positions
    ) -> None:
        super().__init__()
        self.model, self.cross = model, cross
        self.last_encoded = last_encoded
        # The decoder's name for it, since programs that were saved can share only by name.
        self.caches = torch.nn.ModuleDict({"positions": positions})

    def forward(self, source: Tensor) -> Tensor:
        encoded = self.model.get_encoder()(source)
        states: Tensor = encoded.last_hidden_state
        self.cross.write(_cache_after_a_token(self.model, encoded).cross_attention_cache.layers)
        self.last_encoded.write(states)
        positions: Any = self.caches["positions"]
        positions.forget()  # the decoder's own cache was for another source
        return states


class TextDecoder(Decoder):
    def __init__(
        self,
        model: Any,
        source: Tensor,
        max_source: int | None,
        context: int,
        max_tokens: int,
        kv_cache: str | None,
        logits: str,
    ) -> None:
        """`source` is an example. With `max_source`, its length may be anything up to that."""
        with torch.no_grad(), blaming(model):
            outputs = model.get_encoder()(source)
            filled = _cache_after_a_token(model, outputs)
        encoded, self._output_class = outputs.last_hidden_state, type(outputs)
        self._examples, self._filled = (source, encoded), filled.self_attention_cache
        super().__init__(model, context, max_tokens, kv_cache, logits)
        self._keeps_last, self._max_source = logits == "last", max_source
        # A spare row, or export would treat the source that fills the buffers as a special case.
        length = encoded.shape[1] if max_source is None else max_source + 1
        dtype = {None: model.dtype, "fp32": torch.float32}.get(kv_cache, torch.half)
        self.cross = _CrossCache(filled.cross_attention_cache.layers, length, dtype)
        self.last_encoded = LastResult(encoded, length)

    def _filled_cache(self) -> Cache:
        return self._filled

    def encoder(self) -> Encoder:
        return Encoder(self.model, self.cross, self.last_encoded, self.caches.positions)

    def forward(  # type: ignore[override]
        self, input_ids: Tensor, encoder_output: Tensor, cache_position: Tensor
    ) -> Tensor:
        cross = self.cross.read(encoder_output.shape[1], self.model.dtype)
        positions = check(cache_position, self.last_encoded.equals(encoder_output), _STALE_SOURCE)
        with self.caches.for_call(positions) as (own, checked), self._traceable(checked):
            logits: Tensor = self.model(
                encoder_outputs=self._output_class(last_hidden_state=encoder_output),
                decoder_input_ids=input_ids,
                **with_cache(self.model, EncoderDecoderCache(own, cross)),
            ).logits
        return logits[:, -1:] if self._keeps_last else logits

    def methods(self) -> dict[str, torch.nn.Module]:
        return {"encoder": self.encoder(), "text_decoder": self}

    def begin(self, call: Call) -> Conversation:
        source = self._examples[0]
        encoded = call("encoder", source)
        return Conversation(
            lambda tokens, positions: call("text_decoder", tokens, encoded, positions),
            lambda tokens: {self.model.main_input_name: source, "decoder_input_ids": tokens},
        )

    def trace(self) -> dict[str, ExportedProgram]:
        source, encoded = self._examples
        lengths = None if self._max_source is None else {1: Dim("source", max=self._max_source)}
        call = example_tokens(), encoded, torch.arange(EXAMPLE_TOKENS)
        shapes = {1: self._tokens}, lengths, {0: self._tokens}
        return {
            "encoder": torch.export.export(self.encoder(), (source,), dynamic_shapes=(lengths,)),
            "text_decoder": trace(self, call, {}, shapes),
        }
