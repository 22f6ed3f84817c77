"""Attention in which an indexer picks each query's keys, as in DeepSeek-V3.2 and Qwen4.

While a conversation has no more tokens than the indexer may pick, it picks them all. So within that
budget the attention is an ordinary causal one, and the indexer need not run.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from vkq._models.adapters.stand_ins import StandIns


def dense_stand_ins(positions: Tensor) -> StandIns:
    return {
        "*Indexer.forward": lambda *_, **__: positions,  # in place of the keys' indices
        "build_attention_mask_from_topk": partial(_causal_mask, positions),
    }


def _causal_mask(positions: Tensor, config: Any, *, kv_length: int, **given: Any) -> Tensor:
    visible = (torch.arange(kv_length) <= positions[:, None])[None, None]
    if config._attn_implementation == "sdpa":
        return visible
    dtype = given["query_states"].dtype
    return torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)
