"""All that a decoder remembers from call to call, as buffers."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, StaticCache, StaticLayer, StaticSlidingWindowLayer

from vkq._models.caches.kv_cache import CacheLayer, Places, Ring, empty_cache
from vkq._models.caches.positions import Positions
from vkq._models.caches.recurrent_state import RecurrentState
from vkq._models.sizes import WINDOWS


class Caches(torch.nn.Module):
    def __init__(
        self,
        model: Any,
        context: int,
        max_tokens: int,
        kv_cache: str | None,
        filled: list[Any],
    ) -> None:
        """`filled` are the layers of the model's own cache after a call, for their shapes."""
        super().__init__()
        self._kinds, self._context = layer_kinds(model, context), context
        windows = [each.max_cache_len for each in self._kinds if _slides(each)]
        window = max(windows, default=context)  # all sliding layers share one mask
        self.ring = Ring(window, max_tokens) if window + max_tokens < context else None
        # A model that loops over some of its layers adds a cache for each further pass. An
        # encoder-decoder has no kinds yet, and gets all of them here.
        for layer in filled[len(self._kinds) :]:
            slides = bool(windows) and layer.is_sliding
            self._kinds.append(
                StaticSlidingWindowLayer(context, window) if slides else StaticLayer(context)
            )
        self.recurrent: Any = (
            RecurrentState(filled) if any(map(is_recurrent, self._kinds)) else None
        )

        heads = [_heads_of(layer) for layer in filled]
        self.positions = Positions(context, can_go_back=self.recurrent is None)
        for i, kind in enumerate(self._kinds):
            if _has_keys(kind) and i < len(heads) and heads[i]:
                length = self.ring.length if self.ring and _slides(kind) else context
                for name, (count, width) in zip(("keys", "values"), heads[i], strict=True):
                    cache = empty_cache((1, count, length, width), kv_cache, model.dtype)
                    self.register_buffer(f"{name}_{i}", cache, persistent=False)

    @contextmanager
    def for_call(
        self, given_positions: Tensor, as_block: Tensor | None = None
    ) -> Iterator[tuple[Cache, Tensor]]:
        """Yields the cache to give the model for one call, and the call's checked positions.

        Args:
            as_block: One boolean, which lets the call's tokens all see each other.
        """
        positions = self.positions.checked(given_positions)
        positions = self.ring.checked(positions) if self.ring else positions
        start = positions[0]
        in_order = Places(start, positions)
        in_ring = self.ring.places(in_order) if self.ring else in_order
        if as_block is not None:
            in_order = in_order.joined(as_block, self._context)
            in_ring = in_ring.joined(as_block, self.ring.length) if self.ring else in_order

        def layer(i: int, kind: Any) -> Any:
            attending = None
            if hasattr(self, f"keys_{i}"):
                keys, values = self.get_buffer(f"keys_{i}"), self.get_buffer(f"values_{i}")
                places = in_ring if _slides(kind) else in_order
                attending = CacheLayer(keys, values, places, _slides(kind))
            if is_recurrent(kind):
                return self.recurrent.layer(i, kind, start, attending)
            return attending or kind

        layers = [layer(i, kind) for i, kind in enumerate(self._kinds)]
        yield Cache(layers=layers), positions
        if self.recurrent:
            self.recurrent.keep(layers)
        if self.ring:
            self.ring.advance(positions)
        self.positions.advance(positions)


def layer_kinds(model: Any, context: int) -> list[Any]:
    """transformers' own cache says what each layer needs. Empty, it takes no memory."""
    if model.config.is_encoder_decoder:
        return []
    config = copy.deepcopy(model.config.get_text_config())
    # transformers' cache would obey a window that a config.json has and the model never reads.
    for name in WINDOWS:
        if not hasattr(type(config), name) and not hasattr(config, "layer_types"):
            vars(config).pop(name, None)
    return list(StaticCache(config=config, max_cache_len=context).layers)


def is_recurrent(kind: object) -> bool:
    return hasattr(kind, "recurrent_states")


def _slides(kind: object) -> bool:
    return isinstance(kind, StaticSlidingWindowLayer)


def _has_keys(kind: Any) -> bool:
    """Not if the layer has no attention, or reads another layer's cache."""
    if isinstance(kind, StaticLayer):
        return True
    if kind.supports_early_init:
        raise ValueError(f"a cache with a {type(kind).__name__} cannot be exported")
    return False


def _heads_of(layer: Any) -> list[tuple[int, int]]:
    """Their number and their width, in its keys and in its values. Empty if it has none."""
    held = (getattr(layer, name, None) for name in ("keys", "values"))
    return [(each.shape[1], each.shape[3]) for each in held if each is not None]
