"""Moments, norms and distances."""

import math
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import along, largest, size_as_float
from vkq.backend.frontend.registry import decomposes


@decomposes("aten.var_mean.correction")
def variance_and_mean(
    x: Tensor, dimensions: list[int] | None, correction: float | None, keep: bool
) -> tuple[Tensor, Tensor]:
    variance = torch.var(
        x, dimensions, correction=1 if correction is None else correction, keepdim=keep
    )
    return variance, x.mean(dimensions, keep)


def _normalized(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """By each channel's own mean and variance, which it also returns."""
    variance, mean = torch.var_mean(x, [0, *range(2, x.dim())], correction=0)
    factor = (variance + eps).rsqrt() if weight is None else (variance + eps).rsqrt() * weight
    result = (x - along(mean, 1, x.dim())) * along(factor, 1, x.dim())
    return result if bias is None else result + along(bias, 1, x.dim()), mean, variance


@decomposes("aten._native_batch_norm_legit.no_stats")
def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, _training: bool, _: float, eps: float
) -> tuple[Tensor, ...]:
    """PyTorch has made each channel of each image a channel of one."""
    result, mean, variance = _normalized(x, weight, bias, eps)
    return result, mean, (variance + eps).rsqrt()


@decomposes("aten._native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    means: Tensor,
    variances: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """The last two results are the new running statistics."""
    if not training:
        frozen = torch.ops.aten._native_batch_norm_legit_no_training
        return *frozen(x, weight, bias, means, variances, momentum, eps), means, variances
    result, mean, variance = _normalized(x, weight, bias, eps)
    count = size_as_float(x.numel() // x.shape[1])
    unbiased = variance * (count / (count - 1))
    running = means.lerp(mean, momentum), variances.lerp(unbiased, momentum)
    return result, mean, (variance + eps).rsqrt(), *running


@decomposes("aten.dist")
def distance(x: Tensor, y: Tensor, p: float) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x - y, p)
    return norm


@decomposes("aten.logcumsumexp")
def log_cumsum_exp(x: Tensor, dimension: int) -> Any:
    """Each round doubles how far back an element has summed."""
    if x.dim() == 0:
        return x
    positions, reach = torch.arange(x.shape[dimension]), 1
    while reach < largest(x.shape[dimension]):
        earlier = x.index_select(dimension, (positions - reach).clamp(min=0))
        exists = along(positions >= reach, dimension, x.dim())
        x, reach = torch.logaddexp(x, torch.where(exists, earlier, -math.inf)), 2 * reach
    return x
