"""A transformers language model with its caches, as (tokens, positions) to logits."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import Module
from transformers.cache_utils import Cache

from vkq._export.exportable import make_exportable
from vkq._models.adapters.device_positions import PositionsOnTheDevice, position_stand_ins
from vkq._models.adapters.encoder_layers import LAYER_STAND_INS
from vkq._models.adapters.scans import with_whole_scans
from vkq._models.adapters.sparse_attention import dense_stand_ins
from vkq._models.adapters.stand_ins import standing_in
from vkq._models.caches.caches import Caches
from vkq._models.sizes import context_limit, key_budget
from vkq._models.tracing import trace
from vkq._models.unsuited import blaming

EXAMPLE_TOKENS = 3  # export would fix a size that is traced at 1, and perhaps at 2

# Runs one of a decoder's methods. It takes the method's name, and then its inputs.
Call: TypeAlias = Callable[..., Tensor]


class Conversation(NamedTuple):
    """How the cache check gives tokens to a decoder, and to the model itself."""

    decode: Callable[[Tensor, Tensor], Tensor]  # from tokens and positions to logits
    own_inputs: Callable[[Tensor], dict[str, Any]]  # from tokens to the model's keywords


class Trial(NamedTuple):
    where: str  # for a message, such as "at position 9"
    actual: Tensor  # the decoder's logits
    expected: Tensor  # the model's own, with no cache


class Decoder(Module):
    def __init__(
        self, model: Any, context: int, max_tokens: int, kv_cache: str | None, logits: str
    ) -> None:
        super().__init__()
        if (limit := context_limit(model)) and context > limit.tokens:
            raise ValueError(f"{type(model).__name__} {limit.cause}: pass `context={limit.tokens}`")
        if getattr(model.config, "prefix_lm", False):
            raise ValueError(
                f"{type(model).__name__} has prefix_lm in its configuration: the tokens of its "
                "prompt all see each other, which vkq does not support"
            )
        self.model: Any = make_exportable(model)
        self.context, self.max_tokens = context, max_tokens
        self._options = {"logits_to_keep": 1} if logits == "last" else {}
        self._tokens = Dim("tokens", max=max_tokens)
        self._takes_positions = _takes_positions(model)
        with blaming(model):
            self.caches = Caches(model, context, max_tokens, kv_cache, self._filled_cache().layers)
        self._has_indexers = key_budget(model) is not None

    @torch.no_grad()
    def _filled_cache(self) -> Cache:
        cache = cache_in(self.model(example_tokens(), use_cache=True))
        # BERT's relatives also have a cache for a cross-attention, which they may lack.
        return getattr(cache, "self_attention_cache", cache)

    def forward(self, input_ids: Tensor, cache_position: Tensor) -> Tensor:
        return self._logits(cache_position, input_ids=input_ids)

    def _logits(
        self,
        positions: Tensor,
        as_block: Tensor | None = None,
        rotary: Callable[[Tensor], Tensor] | None = None,
        **inputs: Any,
    ) -> Tensor:
        """Calls the model.

        Args:
            as_block: One boolean, which lets the call's tokens all see each other.
            rotary: Returns the positions for the rotary embedding, if they are not the cache's.
        """
        has_scans = self.caches.recurrent is not None and self.caches.recurrent.has_scans
        # transformers takes a single token in one step, with no scan.
        must_scan = has_scans and not statically_known_true(positions.shape[0] == 1)
        with (
            self.caches.for_call(positions, as_block) as (cache, checked),
            with_whole_scans(self.model, must_scan),
            self._traceable(checked),
        ):
            if self._takes_positions:
                inputs["position_ids"] = rotary(checked) if rotary else checked[None]
            outputs = self.model(**inputs, **with_cache(self.model, cache), **self._options)
        result: Tensor = outputs.logits if "logits" in outputs else outputs.last_hidden_state
        return result

    @contextmanager
    def _traceable(self, positions: Tensor) -> Iterator[None]:
        stand_ins = {**LAYER_STAND_INS, **position_stand_ins(positions)}
        stand_ins |= dense_stand_ins(positions) if self._has_indexers else {}
        with (
            standing_in(self.model, stand_ins),
            PositionsOnTheDevice(positions.shape[0], self.context),
        ):
            yield

    def methods(self) -> dict[str, Module]:
        """Returns the modules that become the file's methods, by their names."""
        return {"forward": self}

    def trace(self) -> dict[str, ExportedProgram]:
        example = {"input_ids": example_tokens(), "cache_position": torch.arange(EXAMPLE_TOKENS)}
        shapes = {"input_ids": {1: self._tokens}, "cache_position": {0: self._tokens}}
        return {"forward": trace(self, (), example, shapes)}

    def begin(self, call: Call) -> Conversation:
        """Makes any call that must come before the first token."""
        return Conversation(partial(call, "forward"), lambda tokens: {"input_ids": tokens})

    def other_trials(self, call: Call) -> Iterator[Trial]:
        """Yields what the cache check is to compare besides a text."""
        yield from ()


def _takes_positions(model: Any) -> bool:
    """Some models count from 0 in each call unless they are told. RoBERTa has its own count."""
    counts_itself = any(hasattr(m, "create_position_ids_from_input_ids") for m in model.modules())
    return "position_ids" in inspect.signature(model.forward).parameters and not counts_itself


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
    raise TypeError("it returns no cache of transformers' kind")
