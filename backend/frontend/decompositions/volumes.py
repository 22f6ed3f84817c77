"""3-D convolution and average pooling, as 2-D ones over the planes of [N, C, depth, H, W]."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from vkq.backend.frontend.decompositions.helpers import along, only_reshaping, windows_along
from vkq.backend.frontend.registry import decomposes


def per_axis(setting: Sequence[int], axes: int = 3) -> list[int]:
    return [*setting] * axes if len(setting) == 1 else [*setting]


@decomposes("aten.convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Any:
    """The planes under a window's depth become further channels of one image."""
    if x.dim() != 5:
        return NotImplemented
    settings = [per_axis(each) for each in (stride, padding, dilation, output_padding)]
    planes, exists = _planes_read(
        x.shape[2], weight.shape[2], transposed, *(s[0] for s in settings)
    )
    read = windows_along(x, 2, torch.where(exists, planes, 0))
    read = torch.where(along(exists, 2, 6), read, 0.0)  # [N, C, planes, taps, H, W]
    pixels = read.permute(0, 2, 4, 5, 1, 3)
    with only_reshaping(x):
        images = pixels.flatten(0, 1).flatten(3).permute(0, 3, 1, 2)

    flat = weight.transpose(1, 2).flatten(0, 1) if transposed else weight.flatten(1, 2)
    stride, padding, dilation, output_padding = (each[1:] for each in settings)
    result = torch.convolution(
        images, flat, bias, stride, padding, dilation, transposed, output_padding, groups
    )
    with only_reshaping(x):
        return result.unflatten(0, (x.shape[0], planes.shape[0])).transpose(1, 2)


def _planes_read(
    depth: int, taps: int, transposed: bool, stride: int, padding: int, dilation: int, extra: int
) -> tuple[Tensor, Tensor]:
    """For each plane of the result and each tap: the plane of the source, and if there is one."""
    reach, offsets = dilation * (taps - 1) + 1, torch.arange(taps) * dilation
    if transposed:
        count = (depth - 1) * stride + reach + extra - 2 * padding
        spread = torch.arange(count)[:, None] + padding - offsets
        planes = torch.where(spread % stride == 0, spread // stride, -1)
    else:
        count = (depth + 2 * padding - reach) // stride + 1
        planes = torch.arange(count)[:, None] * stride - padding + offsets
    return planes, (planes >= 0) & (planes < depth)


def _in_two_steps(
    x: Tensor, in_planes: Callable[[Tensor], Tensor], in_depth: Callable[[Tensor], Tensor]
) -> Tensor:
    """`in_depth` gets images whose rows are the pooled planes."""
    volumes = x if x.dim() == 5 else x[None]
    with only_reshaping(x):
        planes = volumes.transpose(1, 2).flatten(0, 1)
    pooled = in_planes(planes)
    with only_reshaping(x):
        rows = pooled.flatten(2).unflatten(0, (volumes.shape[0], volumes.shape[2])).transpose(1, 2)
    pooled_rows = in_depth(rows)
    with only_reshaping(x):
        result: Tensor = pooled_rows.unflatten(3, pooled.shape[2:])
    return result if x.dim() == 5 else result[0]


@decomposes("aten.avg_pool3d")
def average_pool(
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    settings = [per_axis(each) for each in (size, stride or size, padding)]
    of_planes = [each[1:] for each in settings]
    of_depth = [[each[0], neutral] for each, neutral in zip(settings, (1, 1, 0), strict=True)]
    pool: Any = functional.avg_pool2d
    return _in_two_steps(
        x,
        lambda planes: pool(planes, *of_planes, ceil_mode, counts_padding, divisor),
        lambda rows: pool(rows, *of_depth, ceil_mode, counts_padding, 1 if divisor else None),
    )


@decomposes("aten._adaptive_avg_pool3d")
def adaptive_average_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    pool = torch.ops.aten._adaptive_avg_pool2d
    return _in_two_steps(
        x, lambda planes: pool(planes, size[1:]), lambda rows: pool(rows, [size[0], rows.shape[3]])
    )
