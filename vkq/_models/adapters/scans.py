"""Stands in for transformers' scans while a decoder runs. Those loop in Python, token by token.

Every family that uses a scan has its own copy of the function, under the same name.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import Conv1d, Module, functional
from transformers.activations import ACT2FN

from vkq._ops.recurrence import recurrence


@contextmanager
def with_whole_scans(model: Module, must_scan: bool) -> Iterator[None]:
    """With `must_scan`, it raises ValueError if the model has called no scan of these names."""
    sources = {sys.modules[type(each).__module__] for each in model.modules()}
    called: set[str] = set()

    def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
        called.add(name)
        return _STAND_INS[name](*args, **kwargs)

    with ExitStack() as undo:
        for source in (each for each in sources if each.__name__.startswith("transformers.")):
            for name in _STAND_INS.keys() & vars(source).keys():
                undo.enter_context(patch.object(source, name, partial(call, name)))
        yield
    if must_scan and not called - {"causal_conv1d_forward"}:
        raise ValueError(f"{type(model).__name__} has a recurrent layer of a form that vkq lacks")


def _causal_convolution(
    layer: Conv1d,
    x: Tensor,
    cache: Any,
    layer_index: int,
    activation: str | None = None,
    state_idx: int = 0,
    **_: object,
) -> Tensor:
    """Of [batch, channels, tokens]. The cache holds one input more than a window looks back."""
    with_past = cache.update_conv_state(x, layer_index, state_idx=state_idx)
    result = functional.conv1d(with_past[..., 1:], layer.weight, layer.bias, groups=x.shape[1])
    return result if activation is None else ACT2FN[activation](result)


def _mamba(
    mixer: Any,
    x: Tensor,
    steps: Tensor,
    b: Tensor,
    c: Tensor,
    gate: Tensor,
    cache: Any,
    **_: object,
) -> Tensor:
    """All the channels are one head. x, the steps and the gate are [batch, channels, tokens]."""
    bias = mixer.dt_proj.bias
    gains = functional.softplus(steps.mT if bias is None else steps.mT + bias)
    state, rates = cache.get_recurrent_state(mixer.layer_idx), -mixer.A_log.float().exp()
    one_head = (each.unsqueeze(2) for each in (c, b, x.mT, gains))
    result, state = recurrence(*one_head, state.unsqueeze(1), None, rates, False)
    cache.update_recurrent_state(state[:, 0], mixer.layer_idx)
    gated: Tensor = (result[:, :, 0] + x.mT * mixer.D) * functional.silu(gate.mT)
    return gated.mT


def _for_each_head(groups: Tensor, heads: int) -> Tensor:
    """From [batch, tokens, groups, width]."""
    return groups.unsqueeze(3).expand(-1, -1, -1, heads // groups.shape[2], -1).flatten(2, 3)


def _mamba2(
    x: Tensor, steps: Tensor, rates: Tensor, b: Tensor, c: Tensor, **given: Any
) -> tuple[Tensor, Tensor]:
    """x is [batch, tokens, heads, channels], and a head has one step and one rate."""
    gains = functional.softplus(steps + given["dt_bias"])
    gains = gains.clamp(*given.get("dt_limit", (0.0, None))).unsqueeze(3)
    queries, keys = (_for_each_head(each, x.shape[2]) for each in (c, b))
    log_decays = gains * rates[:, None]
    result, state = recurrence(
        queries, keys, x, gains, given["initial_states"], log_decays, None, False
    )
    return result + x * given["D"][:, None], state


def _gated_delta_rule(
    queries: Tensor, keys: Tensor, values: Tensor, g: Tensor, beta: Tensor, **given: Any
) -> tuple[Tensor, Tensor]:
    """All are [batch, tokens, heads, ...]. transformers' state is the transpose of ours."""
    width, heads = keys.shape[3], values.shape[2]
    if given.get("use_qk_l2norm_in_kernel"):
        queries, keys = _unit_length(queries), _unit_length(keys)
    queries, keys = _for_each_head(queries * width**-0.5, heads), _for_each_head(keys, heads)
    state = given["initial_state"].mT
    result, state = recurrence(
        queries, keys, values, beta[..., None], state, g[..., None], None, True
    )
    return result, state.mT


def _unit_length(x: Tensor) -> Tensor:
    """x / sqrt(sum(x^2) + 1e-6), written as an RMS norm, which is one kernel."""
    width = x.shape[-1]
    mean_square = x.pow(2).mean(-1, keepdim=True)
    unit: Tensor = x * torch.rsqrt(mean_square + 1e-6 / width) * width**-0.5
    return unit


_STAND_INS: dict[str, Callable[..., Any]] = {
    "causal_conv1d_forward": _causal_convolution,
    "mamba_scan_forward": _mamba,
    "mamba2_chunk_scan": _mamba2,
    "torch_chunk_gated_delta_rule": _gated_delta_rule,
}
