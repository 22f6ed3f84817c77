"""Packs a float table into PyTorch's row-wise layout: each row's codes, scale and offset."""

import torch

from vkq._ops.ranges import choose_qparams_optimized

_BINS = 200
# How much of a range the search may cut. PyTorch's 0.16 ends too early to find anything at 2 bits.
SEARCH_RATIOS = {8: 0.16, 4: 0.16, 2: 0.7}


def row_bytes(columns: int, bits: int) -> int:
    if bits not in (8, 4, 2):
        raise ValueError(f"bits must be 8, 4 or 2, not {bits}")
    return -(-columns * bits // 8) + (8 if bits == 8 else 4)


def join_rows(
    codes: torch.Tensor, scales: torch.Tensor, offsets: torch.Tensor, bits: int
) -> torch.Tensor:
    """`codes` are bytes already."""
    tail = torch.stack([scales, offsets], 1).to(torch.float32 if bits == 8 else torch.float16)
    return torch.cat([codes, tail.view(torch.uint8)], 1)


def pack_rows(weight: torch.Tensor, bits: int, optimized: bool) -> torch.Tensor:
    x = weight.detach().float().cpu()
    grid = _grid(x, x.amax(1), x.amin(1), bits)
    if optimized:
        high, low = choose_qparams_optimized(x, _BINS, SEARCH_RATIOS[bits], bits)
        searched = _grid(x, high, low, bits)
        # The search assumes fp16 parameters, so at 8 bits it may not help.
        better = _error(x, *searched) < _error(x, *grid) if bits == 8 else torch.tensor([True])
        grid = [torch.where(better[:, None], *pair) for pair in zip(searched, grid, strict=True)]
    codes, scales, offsets = grid
    broken = ~(scales.isfinite() & offsets.isfinite() & x.isfinite().all(1, keepdim=True))
    if broken.any():
        cause = "are not finite" + ("" if bits == 8 else ", or too large for fp16 parameters")
        raise ValueError(f"row {int(broken.nonzero()[0, 0])} has values that {cause}")
    per_byte = 8 // bits
    fields = torch.nn.functional.pad(codes.to(torch.uint8), (0, -x.shape[1] % per_byte))
    shifted = fields.unflatten(1, (-1, per_byte)) << torch.arange(0, 8, bits, dtype=torch.uint8)
    return join_rows(shifted.sum(2, dtype=torch.uint8), scales[:, 0], offsets[:, 0], bits)


def _grid(x: torch.Tensor, high: torch.Tensor, low: torch.Tensor, bits: int) -> list[torch.Tensor]:
    """Codes, scales and offsets, rounded as PyTorch's prepack operators round them."""
    levels = torch.tensor(2.0**bits - 1)
    offset = low[:, None] if bits == 8 else low[:, None].half().float()
    extent = high[:, None] - offset
    if bits == 8:
        scale, inverse = extent / levels, levels / (extent + 1e-8)
    else:
        scale = (extent / levels).half().float()
        scale = torch.where(scale == 0, 1.0, scale)
        inverse = 1 / scale
    return [((x - offset) * inverse).round_().clamp_(0, float(levels)), scale, offset]


def _error(x: torch.Tensor, *grid: torch.Tensor) -> torch.Tensor:
    codes, scale, offset = grid
    return (codes * scale + offset - x).square_().sum(1)
