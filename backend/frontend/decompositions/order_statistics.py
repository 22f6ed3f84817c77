"""Medians, modes and histograms, by sorting."""

from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import as_float
from vkq.backend.frontend.registry import decomposes


def _sorted(x: Tensor, dimension: int) -> tuple[Tensor, Tensor]:
    """With that dimension last."""
    values, positions = torch.atleast_1d(x).movedim(dimension, -1).sort()
    return values, positions


def _picked(
    x: Tensor, in_order: tuple[Tensor, Tensor], place: Tensor, dimension: int, keep: bool
) -> tuple[Tensor, ...]:
    """Each row's value and position at a place in its order. `place` is [..., 1]."""
    picked = (each.gather(-1, place.expand(*each.shape[:-1], 1)) for each in in_order)
    return tuple(
        each.movedim(-1, dimension) if keep and x.dim() else each[..., 0] for each in picked
    )


def _numbers_in(rows: Tensor) -> Tensor:
    """NaNs come after them."""
    return rows.isnan().logical_not().sum(-1, keepdim=True)


@decomposes("aten.kthvalue")
def kth_value(x: Tensor, k: int, dimension: int, keep: bool) -> tuple[Tensor, ...]:
    least = torch.atleast_1d(x).movedim(dimension, -1).topk(k, largest=False)
    return _picked(x, tuple(least), torch.full((1,), k - 1), dimension, keep)


@decomposes("aten.median.dim")
def median(x: Tensor, dimension: int, keep: bool) -> tuple[Tensor, ...]:
    in_order = _sorted(x, dimension)
    numbers = _numbers_in(in_order[0])
    place = torch.where(numbers < in_order[0].shape[-1], numbers, (numbers - 1) // 2)
    return _picked(x, in_order, place, dimension, keep)


@decomposes("aten.nanmedian.dim")
def median_of_numbers(x: Tensor, dimension: int, keep: bool) -> tuple[Tensor, ...]:
    in_order = _sorted(x, dimension)
    return _picked(x, in_order, (_numbers_in(in_order[0]) - 1).clamp(min=0) // 2, dimension, keep)


decomposes("aten.median")(lambda x: median(x.flatten(), 0, False)[0])
decomposes("aten.nanmedian")(lambda x: median_of_numbers(x.flatten(), 0, False)[0])


@decomposes("aten.mode")
def mode(x: Tensor, dimension: int, keep: bool) -> tuple[Tensor, ...]:
    """The least of the most frequent values, with its last position."""
    in_order = _sorted(x, dimension)
    values = in_order[0].contiguous()
    repeats_so_far = torch.arange(values.shape[-1]) - torch.searchsorted(values, values)
    return _picked(x, in_order, repeats_so_far.argmax(-1, keepdim=True), dimension, keep)


@decomposes("aten.histc")
def histogram(x: Tensor, bins: int, low: Any, high: Any) -> Tensor:
    x = as_float(x).flatten()
    if low == high:
        low, high = x.min(), x.max()
        low, high = low - as_float(low == high), high + as_float(low == high)
    own = ((x - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    in_order = torch.where((x >= low) & (x <= high), own, -1.0).sort().values
    return torch.searchsorted(in_order, torch.arange(bins + 1.0)).diff()
