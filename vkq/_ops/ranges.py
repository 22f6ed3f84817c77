"""torch.ops.vkq.choose_qparams_optimized. optimize_range.comp is the same search."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import torch

from vkq.backend.operations.range_search import kept_bins

_Floats: TypeAlias = npt.NDArray[np.float32]

_CHUNK_ELEMENTS = 1 << 16  # searched together, in the cache


@torch.library.custom_op("vkq::choose_qparams_optimized", mutates_args=())
def choose_qparams_optimized(
    x: torch.Tensor, n_bins: int, ratio: float, bit_width: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """(max, min) of each row, by the search of torch.choose_qparams_optimized."""
    highs, lows = _results(x, n_bins, ratio, bit_width)
    rows = x.detach().float().reshape(len(highs), x.shape[-1]).numpy()
    chunk = max(_CHUNK_ELEMENTS // max(x.shape[-1], 1), 1)
    with np.errstate(all="ignore"):
        for first in range(0, len(rows), chunk):
            part = slice(first, first + chunk)
            best = _search(rows[part].T.copy(), n_bins, kept_bins(n_bins, ratio), 2**bit_width - 1)
            lows[part], highs[part] = torch.from_numpy(best)
    return highs, lows


@choose_qparams_optimized.register_fake
def _results(
    x: torch.Tensor, n_bins: int, ratio: float, bit_width: int
) -> tuple[torch.Tensor, torch.Tensor]:
    if x.dim() == 0 or not x.is_floating_point():
        raise ValueError("x must be a floating-point tensor with at least one dimension")
    if n_bins < 1 or not 0 <= ratio <= 1 or not 1 <= bit_width <= 16:
        raise ValueError("n_bins must be positive, ratio from 0 to 1, and bit_width from 1 to 16")
    if isinstance(x.shape[-1], int) and x.shape[-1] == 0:
        raise ValueError("an empty row has no range")
    rows = x[..., 0].numel()
    return x.new_empty(rows, dtype=torch.float32), x.new_empty(rows, dtype=torch.float32)


def _half(x: _Floats) -> _Floats:
    return x.astype(np.float16).astype(np.float32)


def _loss(columns: _Floats, bounds: _Floats, levels: int) -> _Floats:
    offset = _half(bounds[0])
    extent = bounds[1] - offset
    scale = np.where(extent == 0, np.float32(1), _half(extent / levels))
    inverse = np.where(scale == 0, np.float32(1), 1 / scale)
    codes = np.rint((columns - offset) * inverse).clip(0, levels)
    squares = np.square(columns - (codes * scale + offset))
    loss: _Floats = np.sqrt(squares.cumsum(axis=0)[-1])  # sum() would not add in order
    return loss


def _search(columns: _Floats, bins: int, kept: int, levels: int) -> _Floats:
    """The rows lie along axis 1. Returns their lows and highs, stacked."""
    bounds = np.stack([np.fmin.reduce(columns), np.fmax.reduce(columns)])
    bounds[:, np.isnan(columns[0])] = np.nan
    step = (bounds[1] - bounds[0]) / bins
    loss = _loss(columns, bounds, levels)
    best, best_loss = bounds, loss
    active = np.ones(len(step), bool)
    while (active := active & (bounds[0] + kept * step < bounds[1])).any():
        raised = np.stack([bounds[0] + step, bounds[1]])
        lowered = np.stack([bounds[0], bounds[1] - step])
        raised_loss, lowered_loss = _loss(columns, raised, levels), _loss(columns, lowered, levels)
        record = active & (loss < raised_loss) & (loss < lowered_loss) & (loss < best_loss)
        best, best_loss = np.where(record, bounds, best), np.where(record, loss, best_loss)
        raises = raised_loss < lowered_loss
        moved = np.where(raises, raised, lowered)
        active &= (moved != bounds).any(axis=0)  # where PyTorch loops for ever
        bounds, loss = moved, np.where(raises, raised_loss, lowered_loss)
    return best
