"""Max pooling that is 3-D or adaptive, or whose indices are used: one axis at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import along, largest, static, windows_along
from vkq.backend.frontend.decompositions.volumes import per_axis
from vkq.backend.frontend.registry import decomposes


def _pooled(x: Tensor, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each of the last axes has its windows' positions, as [outputs, taps].

    The innermost axis goes first, so that of equal elements the one that eager meets first wins.
    """
    indices, stride = None, 1
    for axis in range(-1, -len(windows) - 1, -1):
        places, length, dimension = windows[axis], x.shape[axis], x.dim() + axis
        x, tap = windows_along(x, dimension, places).max(dimension + 1)
        chosen = places[along(torch.arange(places.shape[0]), axis, x.dim()), tap]
        indices = chosen if indices is None else chosen * stride + indices.gather(axis, chosen)
        stride *= length
    assert indices is not None
    return x, indices


def _sliding(
    length: int, size: int, stride: int, padding: int, dilation: int, ceil: bool
) -> Tensor:
    """A tap in the padding repeats the nearest one that is not."""
    last = (length + 2 * padding - dilation * (size - 1) - 1 + (stride - 1) * ceil) // stride
    if ceil:  # no window starts in the padding at the end
        last = torch.sym_min(last, (length + padding - 1) // stride)
    starts = torch.arange(last + 1)[:, None] * stride - padding
    taps = torch.arange(size).clamp(-(starts // dilation), (length - 1 - starts) // dilation)
    return (starts + taps * dilation).clamp(min=0)


def _max_pool(
    axes: int,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> tuple[Tensor, Tensor]:
    sizes, strides, paddings, dilations = (
        per_axis(s, axes) for s in (size, stride or size, padding, dilation)
    )
    settings = zip(x.shape[-axes:], sizes, strides, paddings, dilations, strict=True)
    return _pooled(x, [_sliding(*each, ceil_mode) for each in settings])


decomposes("aten.max_pool2d_with_indices")(partial(_max_pool, 2))
decomposes("aten.max_pool3d_with_indices")(partial(_max_pool, 3))


def _adaptive(length: int, count: int) -> Tensor:
    """A shorter window repeats its last position."""
    outputs = torch.arange(static(count, "an adaptive pool's size"))[:, None]
    starts, lasts = outputs * length // count, ((outputs + 1) * length - 1) // count
    return torch.minimum(starts + torch.arange(largest(length) // count + 2), lasts)


@decomposes("aten.adaptive_max_pool2d", "aten.adaptive_max_pool3d")
def adaptive_max_pool(x: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    return _pooled(x, list(map(_adaptive, x.shape[-len(size) :], size)))


@decomposes("aten.max_pool2d_with_indices_backward")
def max_pool_gradient(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    indices, planes = rest[-1], torch.zeros_like(x).flatten(-2)
    return planes.scatter_add(-1, indices.flatten(-2), gradient.flatten(-2)).view(x.shape)
