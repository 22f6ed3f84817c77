"""Keeps a call's position on the device, in decoders whose code would read it on the host."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vkq._models.adapters.stand_ins import StandIns


class PositionsOnTheDevice(TorchFunctionMode):
    """Rewrites the two calls by which older families make a size of the position, `past`.

    `arange(past, past + n)` becomes `past + arange(n)`. The mask `ones(1, past + n)`, which says
    that nothing is padding, gets the length of the whole cache.
    """

    def __init__(self, token_count: int, context: int) -> None:
        super().__init__()
        self._token_count, self._context = token_count, context

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.arange and len(args) == 2 and all(map(torch.is_tensor, args)):
            return args[0] + torch.arange(self._token_count, **kwargs or {})
        if function is torch.ones and args:
            sizes = args[0] if isinstance(args[0], tuple | list) else args
            args = ([self._context if torch.is_tensor(each) else each for each in sizes],)
        return function(*args, **kwargs or {})


def position_stand_ins(positions: Tensor) -> StandIns:
    return {
        "GPTNeoSelfAttention._attn": partial(_gpt_neo_attention, positions),
        "MptAttention.forward": _mpt_attention,
        # Text has no blocks of tokens that see each other, and the cache arranges an image's.
        "maybe_pad_block_sequence_ids": lambda blocks, *_: blocks,
        "blockwise_overlay": lambda _blocks: _hides_all,
    }


def _hides_all(_batch: Tensor, _head: Tensor, query: Tensor, _key: Tensor) -> Tensor:
    """A mask's function that lets no query see any key."""
    return torch.zeros_like(query, dtype=torch.bool)


def _gpt_neo_attention(
    positions: Tensor, layer: Any, queries: Tensor, keys: Tensor, values: Tensor, _mask: Tensor
) -> tuple[Tensor, None]:
    """Its own mask takes the queries for the last keys, which in a fixed cache they are not."""
    window = int(layer.config.window_size)
    ages = positions[:, None] - torch.arange(keys.shape[2])
    is_local = layer.config.attention_layers[layer.layer_id] == "local"
    visible = (ages >= 0) & (ages < window) if is_local else ages >= 0
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(queries, keys, values, visible, scale=1.0), None


def _mpt_attention(
    layer: Any, x: Tensor, *, cache: Any, original: Callable[..., Any], **kwargs: Any
) -> Any:
    """It takes as many rows of its bias as there are past and new tokens, but the bias has one row.

    So it gets a cache whose length makes that sum 1.
    """
    as_one_token = SimpleNamespace(update=cache.update, get_seq_length=lambda: 1 - x.shape[1])
    return original(layer, x, cache=as_one_token, **kwargs)
