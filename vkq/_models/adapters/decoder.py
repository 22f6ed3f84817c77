"""A transformers language model with its caches, as (tokens, positions) to logits."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import statically_known_true
from transformers.cache_utils import Cache

from vkq._export.exportable import make_exportable
from vkq._models.adapters.scans import with_whole_scans
from vkq._models.caches.caches import Caches

EXAMPLE_TOKENS = 3  # export would fix a size that is traced at 1, and perhaps at 2


class Decoder(torch.nn.Module):
    def __init__(
        self, model: Any, context: int, max_tokens: int, kv_cache: str | None, logits: str
    ) -> None:
        super().__init__()
        self.model: Any = make_exportable(model)
        self._options = {"logits_to_keep": 1} if logits == "last" else {}
        self._tokens = Dim("tokens", max=max_tokens)
        self.caches = Caches(model, context, max_tokens, kv_cache, self._filled_cache)

    @torch.no_grad()
    def _filled_cache(self) -> Cache:
        return cache_in(self.model(example_tokens(), use_cache=True))

    def forward(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        return self._logits(cache_position, input_ids=input_ids)

    def _logits(self, positions: Tensor, **inputs: Any) -> Tensor:
        has_scans = self.caches.recurrent is not None and self.caches.recurrent.has_scans
        # transformers takes a single token in one step, with no scan.
        must_scan = has_scans and not statically_known_true(positions.shape[0] == 1)
        with self.caches.for_call(positions) as cache, with_whole_scans(self.model, must_scan):
            outputs = self.model(**inputs, **with_cache(self.model, cache), **self._options)
        result: Tensor = outputs.logits if "logits" in outputs else outputs.last_hidden_state
        return result

    def trace(self) -> ExportedProgram:
        example = {"input_ids": example_tokens(), "cache_position": torch.arange(EXAMPLE_TOKENS)}
        shapes = {"input_ids": {1: self._tokens}, "cache_position": {0: self._tokens}}
        return torch.export.export(self, (), example, dynamic_shapes=shapes)


def example_tokens() -> Tensor:
    return torch.arange(1, EXAMPLE_TOKENS + 1)[None]


def with_cache(model: Any, cache: Cache) -> dict[str, Any]:
    """The keyword arguments. transformers is renaming one of them."""
    parameters = inspect.signature(model.forward).parameters
    name = next((each for each in ("cache", "cache_params") if each in parameters), None)
    return {name or "past_key_values": cache, "use_cache": True}


def cache_in(outputs: Any) -> Any:
    for each in outputs.values():
        if isinstance(each, Cache):
            return each
    raise ValueError("the model returns no cache, so its state cannot be exported")
