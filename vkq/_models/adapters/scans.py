"""Stands in for transformers' scans while a decoder runs. Those loop in Python, token by token.

Every family that uses a scan has its own copy of the function, under the same name.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Conv1d, Module, functional
from transformers.activations import ACT2FN

from vkq._models.adapters.stand_ins import StandIns, standing_in
from vkq._ops.recurrence import recurrence


@contextmanager
def with_whole_scans(model: Module, must_scan: bool) -> Iterator[None]:
    """With `must_scan`, it raises ValueError if the model has called no scan of these names."""
    with standing_in(model, _CONVOLUTIONS), standing_in(model, _SCANS) as called:
        yield
    if must_scan and not called:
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


def _convolution_by_token(x: Tensor, fixed: Tensor, added: Tensor, **_: object) -> Tensor:
    """x is [batch, channels, past and tokens], and each token adds [heads, taps] to the weights."""
    tokens, heads, taps = added.shape[1:]
    weights = (fixed.T.view(heads, -1, taps) + added[..., None, :]).flatten(2, 3)
    first = x.shape[2] - tokens
    earlier = [x.narrow(2, first - tap, tokens).mT * weights[..., tap] for tap in range(taps)]
    return sum(earlier[1:], earlier[0])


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
    state, rates = cache.get_recurrent_state(mixer.layer_idx), -mixer.A_log.float().exp()
    given = {"delta_bias": mixer.dt_proj.bias, "D": mixer.D, "z": gate}
    result, state = _mamba_head(x, steps, rates, b.mT, c.mT, state, **given)
    cache.update_recurrent_state(state, mixer.layer_idx)
    return result


def _mamba_head(
    x: Tensor, steps: Tensor, rates: Tensor, b: Tensor, c: Tensor, state: Tensor, **given: Any
) -> tuple[Tensor, Tensor]:
    """All of these tensors but the rates and the state are [batch, channels or width, tokens]."""
    bias = given["delta_bias"]
    gains = functional.softplus(steps.mT if bias is None else steps.mT + bias)
    one_head = (each.unsqueeze(2) for each in (c.mT, b.mT, x.mT, gains))
    result, state = recurrence(*one_head, state.unsqueeze(1), None, rates, False)
    gated = (result[:, :, 0] + x.mT * given["D"]) * functional.silu(given["z"].mT)
    return gated.mT, state[:, 0]


def _zamba_mixer(mixer: Any, *args: Any, original: Any, **kwargs: Any) -> Any:
    """It scans each of its heads in turn, and gives that function no state to start from."""
    states = iter(kwargs["cache"].get_recurrent_state(mixer.layer_idx).unbind(1))

    def scan(*tensors: Tensor, **given: Any) -> tuple[Tensor, Tensor]:
        x, steps, rates, b, c = tensors
        return _mamba_head(x, steps, rates, b, c, next(states), **given)

    with standing_in(mixer, {"mamba_selective_scan": scan}):
        return original(mixer, *args, **kwargs)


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
    """All are [batch, tokens, heads, ...]. transformers' state is the transpose of ours.

    `g` has the logarithm of a head's decay, or in Kimi's form, one for each number of a key.
    """
    width, heads = keys.shape[3], values.shape[2]
    if given.get("use_qk_l2norm_in_kernel"):
        queries, keys = _unit_length(queries), _unit_length(keys)
    queries, keys = _for_each_head(queries * width**-0.5, heads), _for_each_head(keys, heads)
    state, along_width = given["initial_state"].mT, g.dim() == 4
    log_decays = g if along_width else g[..., None]
    result, state = recurrence(
        queries, keys, values, beta[..., None], state, log_decays, None, True, along_width
    )
    return result, state.mT


def _unit_length(x: Tensor) -> Tensor:
    """x / sqrt(sum(x^2) + 1e-6), written as an RMS norm, which is one kernel."""
    width = x.shape[-1]
    mean_square = x.pow(2).mean(-1, keepdim=True)
    unit: Tensor = x * torch.rsqrt(mean_square + 1e-6 / width) * width**-0.5
    return unit


_CONVOLUTIONS: StandIns = {
    "causal_conv1d_forward": _causal_convolution,
    "dynamic_causal_conv1d_fn": _convolution_by_token,
}
_SCANS: StandIns = {
    "mamba_scan_forward": _mamba,
    "ZambaMambaMixer.forward": _zamba_mixer,
    "mamba2_chunk_scan": _mamba2,
    "torch_chunk_gated_delta_rule": _gated_delta_rule,
    "chunk_kimi_delta_attention": _gated_delta_rule,
}
