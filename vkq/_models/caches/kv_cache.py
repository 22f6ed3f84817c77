"""A KV cache that takes its positions from the call, so that a call may go back."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from transformers.cache_utils import StaticLayer

from vkq._format import CACHE_NAMES
from vkq._ops.half_range import within_half
from vkq._ops.packed_rows import pack_rows, unpack_rows
from vkq._ops.state import check
from vkq.backend.operations.packed_rows import TAIL_BYTES


def empty_cache(shape: tuple[int, ...], kind: str | None, model_dtype: torch.dtype) -> Tensor:
    if kind != "int8":
        dtypes = {None: model_dtype, "fp32": torch.float32, "fp16": torch.half}
        return torch.zeros(shape, dtype=dtypes[kind])
    if shape[-1] % 4:
        raise ValueError(f"an int8 KV cache needs heads of a multiple of 4, not {shape[-1]}")
    return torch.zeros(*shape[:-1], shape[-1] + TAIL_BYTES, dtype=torch.uint8)


def is_kv_cache(buffer_name: str) -> bool:
    return buffer_name.rpartition(".")[2].startswith(CACHE_NAMES)


def as_cached(new: Tensor, dtype: torch.dtype) -> Tensor:
    """Converts new keys or values. One that fp16 cannot hold fails the call."""
    narrows = dtype == torch.half and new.dtype != torch.half
    return (within_half(new.float()) if narrows else new).to(dtype)


@dataclass(frozen=True)
class Places:
    """Where a call's tokens go in a cache."""

    start: Tensor  # the first token's position
    slots: Tensor  # [tokens]
    shifts: Tensor | int = 0  # for each slot: the position that it then holds, less its own number

    def joined(self, is_block: Tensor, length: int) -> "Places":
        """Returns places where, if `is_block`, the mask takes all the call's keys for its first."""
        own_numbers = torch.arange(length)
        held = own_numbers + self.shifts
        is_new = (held >= self.start) & (held < self.start + self.slots.shape[0])
        return replace(self, shifts=torch.where(is_block & is_new, self.start, held) - own_numbers)


class Ring(torch.nn.Module):
    """Lets a sliding-window layer overwrite the keys that have left its window.

    Position p lies in slot p % length. A call writes all its keys before it attends, so the ring
    has room for the window and one call's tokens.
    """

    furthest: Tensor

    def __init__(self, window: int, max_tokens: int) -> None:
        super().__init__()
        self.window, self.length = window, window + max_tokens
        # The end of all that was written since position 0.
        self.register_buffer("furthest", torch.zeros(1, dtype=torch.int64), persistent=False)

    def checked(self, positions: Tensor) -> Tensor:
        """Returns the positions, or fails a call that goes back to keys that are overwritten."""
        start = positions[:1]
        oldest_held = self._furthest(start) - self.length
        is_held = (start - self.window + 1).clamp(min=0) >= oldest_held
        message = (
            "position {} needs keys that the sliding window has dropped: "
            "a call can go back to position {}, or start again at 0"
        )
        return check(positions, is_held, message, start, oldest_held + self.window - 1)

    def places(self, in_order: Places) -> Places:
        # A slot that is not yet written keeps its own number, which lies in the future.
        laps = (in_order.slots[-1] - torch.arange(self.length)).clamp(min=0) // self.length
        return Places(in_order.start, in_order.slots % self.length, laps * self.length)

    def advance(self, positions: Tensor) -> None:
        self.furthest.copy_(torch.maximum(self._furthest(positions[:1]), positions[-1:] + 1))

    def _furthest(self, start: Tensor) -> Tensor:
        return torch.where(start == 0, 0, self.furthest)


class CacheLayer(StaticLayer):
    """One layer's cache for one call, as transformers' attention and masks ask for it."""

    def __init__(self, keys: Tensor, values: Tensor, places: Places, is_sliding: bool) -> None:
        StaticLayer.__init__(self, max_cache_len=keys.shape[2])
        self.keys, self.values, self.places = keys, values, places
        self.is_sliding, self.is_initialized = is_sliding, True

    def update(self, keys: Tensor, values: Tensor, *_: object, **__: object) -> tuple[Tensor, ...]:
        return self._written(self.keys, keys), self._written(self.values, values)

    def _written(self, cache: Tensor, new: Tensor) -> Tensor:
        """The whole cache with the new rows in it, in their dtype."""
        if cache.dtype == torch.uint8:
            cache.index_copy_(2, self.places.slots, pack_rows(new))
            rows: Tensor = unpack_rows(cache)
            return rows.to(new.dtype)
        cache.index_copy_(2, self.places.slots, as_cached(new, cache.dtype))
        return cache.to(new.dtype)

    def get_seq_length(self) -> Tensor:
        return self.places.start

    def get_mask_sizes(self, _query_length: object) -> tuple[int, Tensor | int]:
        """The mask takes `arange(length) + offset` for the keys' positions."""
        return self.max_cache_len, self.places.shifts
