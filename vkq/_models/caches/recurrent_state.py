"""The state of a decoder's convolutions and scans. It clears itself at position 0."""

from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import LinearAttentionLayer

from vkq._models.caches.kv_cache import CacheLayer

_KINDS = ("conv_states", "recurrent_states")  # transformers' names


class RecurrentLayer(LinearAttentionLayer):
    """One layer's state for one call, as transformers' mixers ask for it."""

    conv_states: dict[int, Tensor]
    recurrent_states: dict[int, Tensor]

    def __init__(self, number_of_states: int, start: Tensor) -> None:
        LinearAttentionLayer.__init__(self, number_of_states=number_of_states)
        self.has_previous_state = dict.fromkeys(range(number_of_states), True)
        self.start = start

    def update_conv_state(self, new: Tensor, state_idx: int = 0, **_: object) -> Tensor:
        past = self.conv_states[state_idx]
        joined = torch.cat([past, new], -1)
        self.conv_states[state_idx] = joined[..., -past.shape[-1] :]
        return joined

    def update_recurrent_state(self, new: Tensor, state_idx: int = 0, **_: object) -> Tensor:
        self.recurrent_states[state_idx] = new
        return new

    def increase_count(self, _state_idx: int) -> None:
        """The call's positions say where it is."""

    def get_seq_length(self) -> Tensor:
        return self.start


class _HybridLayer(RecurrentLayer, CacheLayer):
    """It attends too."""

    def __init__(self, number_of_states: int, own: CacheLayer) -> None:
        RecurrentLayer.__init__(self, number_of_states, own.places.start)
        CacheLayer.__init__(self, own.keys, own.values, own.places, own.is_sliding)


class RecurrentState(torch.nn.Module):
    def __init__(self, filled_layers: list[Any]) -> None:
        """`filled_layers` are those of transformers' own cache after a call, for the shapes."""
        super().__init__()
        self._slots: list[tuple[int, str, int]] = []  # a layer, a kind of state, and its number
        for i, layer in enumerate(filled_layers):
            for kind in _KINDS:
                for number, state in getattr(layer, kind, {}).items():
                    if state is not None:
                        self._slots.append((i, kind, number))
                        empty = torch.zeros(state.shape, dtype=state.dtype)
                        self.register_buffer(f"{kind}_{i}_{number}", empty, persistent=False)

    @property
    def has_scans(self) -> bool:
        """Whether any layer keeps more than its last inputs."""
        states = (each for name, each in self.named_buffers() if name.startswith("recurrent"))
        return any(each.dim() > 2 for each in states)

    def layer(self, index: int, kind: Any, start: Tensor, attending: CacheLayer | None) -> Any:
        count = kind.number_of_states
        layer = _HybridLayer(count, attending) if attending else RecurrentLayer(count, start)
        for i, name, number in self._slots:
            if i == index:
                held = self.get_buffer(f"{name}_{i}_{number}")
                getattr(layer, name)[number] = torch.where(start == 0, 0.0, held)
        return layer

    def keep(self, layers: list[Any]) -> None:
        for i, name, number in self._slots:
            self.get_buffer(f"{name}_{i}_{number}").copy_(getattr(layers[i], name)[number])
