"""Interpolation: `grid_sample`, and the resizes that window.comp lacks.

Along each axis a point has taps, which are the positions that it reads and their weights.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import (
    along,
    size_as_float,
    windows_along,
)
from vkq.backend.frontend.registry import decomposes

_LINEAR, _NEAREST, _CUBIC = range(3)  # as PyTorch numbers them
_ZEROS, _BORDER, _REFLECTION = range(3)


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance.abs()).clamp(min=0)


def _cubic(distance: Tensor) -> Tensor:
    """Keys' kernel."""
    a, d = -0.75, distance.abs().clamp(max=2)
    return torch.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)


def _taps(points: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    """With one more dimension. The positions are still floats, and may lie outside."""
    points = points.unsqueeze(-1)
    if mode == _NEAREST:
        return points.round(), torch.ones_like(points)
    places = points.floor() + (torch.arange(2) if mode == _LINEAR else torch.arange(-1, 3))
    return places, (_triangle if mode == _LINEAR else _cubic)(points - places)


def _as_indices(places: Tensor, length: int) -> Tensor:
    inside = torch.where(places > 0, places, 0.0)  # and not NaN
    return torch.minimum(inside, size_as_float(length - 1)).to(torch.int32)


def _weighted(read: Tensor, weights: Tensor) -> Tensor:
    """A pixel with no weight counts for nothing, even if it is infinite."""
    return torch.where(weights == 0, 0.0, read * weights)


def _brought_inside(points: Tensor, length: int, padding: int, aligns: bool) -> Tensor:
    if padding == _ZEROS:
        return points
    if padding == _REFLECTION:
        first, span = (0.0, size_as_float(length - 1)) if aligns else (-0.5, size_as_float(length))
        phase = (points - first).abs().fmod(2 * span.clamp(min=1))
        points = torch.minimum(phase, 2 * span - phase) + first
    return torch.minimum(torch.where(points > 0, points, 0.0), size_as_float(length - 1))  # NaN too


def _grid_taps(
    coordinates: Tensor, length: int, mode: int, padding: int, aligns: bool, in_volume: bool
) -> tuple[Tensor, Tensor]:
    """The coordinates run from -1 to 1."""
    half = size_as_float(length - 1 if aligns else length) / 2
    points = (coordinates + 1) * half if aligns else (coordinates + 1) * half - 0.5
    if in_volume and padding != _ZEROS:
        has_no_place = points.isnan() | (points.isinf() & (padding == _REFLECTION))
        points = torch.where(has_no_place, size_as_float(length - 1), points)
    if mode == _CUBIC:
        places, weights = _taps(points, mode)
        places = _brought_inside(places, length, padding, aligns)
    else:
        places, weights = _taps(_brought_inside(points, length, padding, aligns), mode)
    is_inside = (places >= 0) & (places < size_as_float(length))
    # Eager's kernel for images multiplies by the weight of a NaN coordinate. The one for volumes
    # skips it, and takes NaN for the far edge.
    return _as_indices(places, length), torch.where(
        is_inside, weights, 0.0
    ) if in_volume else weights * is_inside


@decomposes("aten.grid_sampler_2d", "aten.grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    """All channels of a pixel are read together, so the taps are worked out once for them."""
    points, lengths = grid.flatten(1, -2), x.shape[2:]
    settings = mode, padding, aligns, len(lengths) == 3
    offsets, weights = _grid_taps(points[..., -1], lengths[0], *settings)
    for axis, length in enumerate(lengths[1:], start=1):
        places, shares = _grid_taps(points[..., -1 - axis], length, *settings)
        offsets = (offsets[..., None] * length + places[..., None, :]).flatten(2)
        weights = (weights[..., None] * shares[..., None, :]).flatten(2)

    pixels = x.flatten(2).transpose(1, 2)[:, :, None].expand(-1, -1, offsets.shape[2], -1)
    read = pixels.gather(1, offsets[..., None].expand(-1, -1, -1, x.shape[1]))
    weighted = _weighted(read, weights[..., None])
    return torch.unflatten(weighted.sum(2).transpose(1, 2), 2, grid.shape[1:-1])


def _step(length: int, count: int, factor: float | None, aligns: bool) -> Any:
    """Source pixels for each of the result's."""
    if aligns:
        return size_as_float(length - 1) / size_as_float(count - 1).clamp(min=1)
    return 1 / factor if factor else size_as_float(length) / size_as_float(count)


def _resize_taps(
    mode: int, length: int, count: int, factor: float | None, aligns: bool
) -> tuple[Tensor, Tensor]:
    outputs, step = torch.arange(count, dtype=torch.float32), _step(length, count, factor, aligns)
    points = outputs * step if aligns else (outputs + 0.5) * step - 0.5
    return _taps(points.clamp(min=0) if mode == _LINEAR else points, mode)


def _resize(
    mode: int,
    x: Tensor,
    size: Sequence[int],
    aligns: bool,
    *factors: float | None,
) -> Tensor:
    has_bytes = x.dtype == torch.uint8
    for dimension in reversed(range(2, x.dim())):
        length = x.shape[dimension]
        places, weights = _resize_taps(
            mode, length, size[dimension - 2], factors[dimension - 2], aligns
        )
        read = windows_along(x, dimension, _as_indices(places, length))
        x = _weighted(read, along(weights, dimension, read.dim())).sum(dimension + 1)
        if has_bytes:  # as in eager, each pass gives bytes
            x = (x + 0.5).floor().clamp(0, 255)
    return x


def _resize_by_size_or_factors(
    mode: int,
    x: Tensor,
    size: Sequence[int] | None,
    aligns: bool,
    factors: Sequence[float] | None,
) -> Tensor:
    if size is not None:
        return _resize(mode, x, size, aligns, *[None] * len(size))
    assert factors is not None
    scaled = [
        length * int(factor) if factor == int(factor) else torch.sym_int(length * factor)
        for length, factor in zip(x.shape[2:], factors, strict=True)
    ]
    return _resize(mode, x, scaled, aligns, *factors)


for _name, _mode in [
    ("upsample_bilinear2d", _LINEAR),
    ("upsample_trilinear3d", _LINEAR),
    ("upsample_bicubic2d", _CUBIC),
]:
    decomposes(f"aten.{_name}")(partial(_resize, _mode))
    # PyTorch's own decomposition of a bicubic resize does float arithmetic on the sizes.
    _whole = _name == "upsample_bicubic2d"
    decomposes(f"aten.{_name}.vec", keep_whole=_whole)(partial(_resize_by_size_or_factors, _mode))
