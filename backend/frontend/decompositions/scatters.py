"""Writes that accumulate or that a mask selects, and their kin."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.decompositions.helpers import along, indexed
from vkq.backend.frontend.registry import decomposes


@decomposes("aten.scatter_add")
def scatter_add(x: Tensor, dimension: int, positions: Tensor, values: Tensor) -> Tensor:
    return x.scatter_reduce(dimension, positions, values, "sum")


@decomposes("aten.scatter.reduce", "aten.scatter.value_reduce")
def scatter_with(x: Tensor, dimension: int, positions: Tensor, values: Any, how: str) -> Tensor:
    if not isinstance(values, Tensor):
        values = torch.full(positions.shape, values, dtype=x.dtype)
    return x.scatter_reduce(dimension, positions, values, "sum" if how == "add" else "prod")


@decomposes("aten.index_reduce")
def index_reduce(
    x: Tensor, dimension: int, positions: Tensor, values: Tensor, how: str, includes_base: bool
) -> Tensor:
    values = torch.atleast_1d(values)
    spread = along(positions.flatten(), dimension, values.dim()).expand(values.shape)
    return x.scatter_reduce(dimension, spread, values, how, include_self=includes_base)


@decomposes("aten.take", keep_whole=True)
def take(x: Tensor, positions: Tensor) -> Tensor:
    return indexed(x.flatten(), positions)


@decomposes("aten.put")
def put(x: Tensor, positions: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put((positions.flatten(),), values.flatten(), accumulate).view(x.shape)


@decomposes("aten.masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return _put_under_mask(x.flatten(), mask.flatten(), values.flatten()).view(x.shape)


def _put_under_mask(x: Tensor, mask: Tensor, rows: Tensor, accumulate: bool = False) -> Tensor:
    """The mask covers the first dimensions of x. Its nth true element takes the nth row."""
    nth = (mask.flatten().cumsum(0) - 1).clamp(min=0).view(mask.shape)
    spread = indexed(rows, nth) if rows.shape[0] else torch.zeros((), dtype=x.dtype)
    return torch.where(along(mask, 0, x.dim()), x + spread if accumulate else spread, x)


@decomposes("aten.index_put")
def index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool) -> Any:
    given = {d: each for d, each in enumerate(indices) if each is not None}
    if not any(each.dtype == torch.bool for each in given.values()):
        return _accumulated(x, given, values) if accumulate else NotImplemented
    if len(given) > 1:
        return NotImplemented
    ((first, mask),) = given.items()
    inner = x.dim() - first - mask.dim()
    if values.dim() <= inner:  # every place gets the same
        return torch.where(along(mask, first, x.dim()), x + values if accumulate else values, x)
    if first > 0 or values.dim() > inner + 1:
        return NotImplemented
    if isinstance(values.shape[0], int) and values.shape[0] == 1:
        return index_put(x, indices, values[0], accumulate)
    return _put_under_mask(x, mask, values, accumulate)


def _accumulated(x: Tensor, given: dict[int, Tensor], values: Tensor) -> Tensor:
    """As rows that are added to rows, with the indexed dimensions joined and moved to the front."""
    named, front = list(given), list(range(len(given)))
    moved = x.movedim(named, front)
    sizes, others = moved.shape[: len(given)], moved.shape[len(given) :]
    # Indexing counts from the end, broadcasts, and checks the range.
    rows = indexed(torch.arange(math.prod(sizes)).view(sizes), *given.values())

    # As in NumPy, neighbouring indices leave their dimensions in place, and others go first.
    place = named[0] if named[-1] - named[0] < len(named) else 0
    shape = [*others[:place], *rows.shape, *others[place:]]
    while values.dim() > len(shape):
        values = values[0]
    own = list(range(rows.dim()))
    values = values.expand(shape).movedim([place + d for d in own], own)
    values = values.reshape(rows.numel(), *others)
    spread = along(rows.flatten(), 0, values.dim()).expand(values.shape)
    total = moved.flatten(0, len(given) - 1).scatter_reduce(0, spread, values, "sum")
    return total.view(moved.shape).movedim(front, named)


@decomposes("aten.nonzero_static")
def nonzero_static(x: Tensor, count: int, fill: int) -> Tensor:
    found_so_far = (x != 0).flatten().cumsum(0)
    places = torch.searchsorted(found_so_far, torch.arange(1, count + 1)).unsqueeze(1)
    digits = [
        places // max(math.prod(x.shape[d + 1 :]), 1) % max(n, 1) for d, n in enumerate(x.shape)
    ]
    return torch.where(places < x.numel(), torch.cat([places[:, :0], *digits], 1), fill)
