"""A transformers language model with its KV cache, as (tokens, positions) to logits."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from transformers.cache_utils import Cache, StaticCache, StaticLayer, StaticSlidingWindowLayer
from transformers.integrations.executorch import get_head_shapes

from vkq._language.kv_cache import CacheLayer, Places, Ring, empty_cache


class Decoder(torch.nn.Module):
    def __init__(
        self, model: Any, context: int, max_tokens: int, kv_cache: str | None, logits: str
    ) -> None:
        super().__init__()
        self.model, self.context, self.max_tokens = model, context, max_tokens
        self._options = {"logits_to_keep": 1} if logits == "last" else {}
        # transformers is renaming this argument.
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_argument = "cache" if is_renamed else "past_key_values"

        config = model.config.get_text_config()
        # transformers' own cache says what each layer needs. Empty, it takes no memory.
        self._kinds = StaticCache(config=config, max_cache_len=context).layers
        windows = [each.max_cache_len for each in self._kinds if _slides(each)]
        window = max(windows, default=context)  # all sliding layers share one mask
        self.ring = Ring(window, max_tokens, context) if window + max_tokens < context else None

        heads, widths = (_for_each(each, len(self._kinds)) for each in get_head_shapes(config))
        for i, kind in enumerate(self._kinds):
            if _has_keys(kind):
                length = self.ring.length if self.ring and _slides(kind) else context
                for name in (f"key_cache_{i}", f"value_cache_{i}"):
                    cache = empty_cache((1, heads[i], length, widths[i]), kv_cache, model.dtype)
                    self.register_buffer(name, cache, persistent=False)

    def forward(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        start = cache_position[0]
        in_order = Places(start, start + torch.arange(input_ids.shape[1]))
        in_ring = self.ring(in_order) if self.ring else in_order

        def layer(i: int, kind: Any) -> Any:
            if not _has_keys(kind):
                return kind
            keys, values = self.get_buffer(f"key_cache_{i}"), self.get_buffer(f"value_cache_{i}")
            places = in_ring if _slides(kind) else in_order
            return CacheLayer(keys, values, places, _slides(kind))

        cache = Cache(layers=[layer(i, kind) for i, kind in enumerate(self._kinds)])
        arguments = {self._cache_argument: cache, **self._options}
        outputs = self.model(input_ids=input_ids, use_cache=True, **arguments)
        result: Tensor = outputs.logits if "logits" in outputs else outputs.last_hidden_state
        return result

    def trace(self) -> ExportedProgram:
        length = Dim("tokens", max=self.max_tokens)
        example = {"input_ids": torch.tensor([[1, 2, 3]]), "cache_position": torch.arange(3)}
        shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
        return torch.export.export(self, (), example, dynamic_shapes=shapes)


def _slides(kind: object) -> bool:
    return isinstance(kind, StaticSlidingWindowLayer)


def _has_keys(kind: Any) -> bool:
    """Not if the layer has no attention, or reads another layer's cache."""
    if isinstance(kind, StaticLayer):
        return True
    if kind.supports_early_init:
        raise ValueError(f"only KV caches can be exported, and not a {type(kind).__name__}")
    return False


def _for_each(size: int | list[int], layers: int) -> list[int]:
    return [size] * layers if isinstance(size, int) else size
