"""For vkq.nn: lookups in PyTorch's row-wise tables, with any width, mean, max and padding."""

import torch

_SUMS = {
    8: torch.ops.quantized.embedding_bag_byte_rowwise_offsets,
    4: torch.ops.quantized.embedding_bag_4bit_rowwise_offsets,
    2: torch.ops.quantized.embedding_bag_2bit_rowwise_offsets,
}


def _check(weight: torch.Tensor, indices: torch.Tensor) -> None:
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"indices must be int32 or int64, not {indices.dtype}")
    outside = indices[(indices < 0) | (indices >= len(weight))]
    if outside.numel():
        raise IndexError(f"the index {int(outside[0])} lies outside a table of {len(weight)} rows")


@torch.library.custom_op("vkq::embedding_rowwise", mutates_args=())
def embedding_rowwise(
    weight: torch.Tensor, indices: torch.Tensor, bits: int, columns: int
) -> torch.Tensor:
    _check(weight, indices)
    flat = indices.flatten().long().contiguous()
    rows: torch.Tensor = _SUMS[bits](
        weight, flat, torch.arange(len(flat) + 1), include_last_offset=True
    )
    return rows[:, :columns].contiguous().view(*indices.shape, columns)


@embedding_rowwise.register_fake
def _rows_like(
    weight: torch.Tensor, indices: torch.Tensor, bits: int, columns: int
) -> torch.Tensor:
    return weight.new_empty(*indices.shape, columns, dtype=torch.float32)


@torch.library.custom_op("vkq::embedding_bag_rowwise", mutates_args=())
def embedding_bag_rowwise(
    weight: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    per_sample_weights: torch.Tensor | None,
    bits: int,
    columns: int,
    mode: str,
    include_last_offset: bool,
    padding_index: int,
) -> torch.Tensor:
    _check(weight, indices)
    if offsets is None:
        edges = torch.arange(len(indices) + 1) * indices.shape[1]
    else:
        last = [] if include_last_offset else [torch.tensor([len(indices)])]
        edges = torch.cat([offsets.long(), *last])
    if (edges.diff() < 0).any() or (edges < 0).any() or (edges > indices.numel()).any():
        raise ValueError("the offsets decrease, or lie outside the indices")

    members, positions = indices.flatten().long(), torch.arange(indices.numel())
    kept = (members != padding_index) & (positions >= edges[0]) & (positions < edges[-1])
    members, edges = members[kept], torch.nn.functional.pad(kept.cumsum(0), (1, 0))[edges]
    if mode == "max":
        rows = embedding_rowwise(weight, members, bits, columns)
        bags = torch.repeat_interleave(edges.diff())[:, None].expand_as(rows)
        zeros = torch.zeros(len(edges) - 1, columns)
        return zeros.scatter_reduce(0, bags, rows, "amax", include_self=False)
    weights = None if per_sample_weights is None else per_sample_weights.flatten().float()[kept]
    sums = _SUMS[bits](weight, members, edges, per_sample_weights=weights, include_last_offset=True)
    result: torch.Tensor = sums[:, :columns].contiguous()
    return result / edges.diff().clamp(min=1)[:, None] if mode == "mean" else result


@embedding_bag_rowwise.register_fake
def _bags_like(
    weight: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor | None,
    per_sample_weights: torch.Tensor | None,
    bits: int,
    columns: int,
    mode: str,
    include_last_offset: bool,
    padding_index: int,
) -> torch.Tensor:
    bags = indices.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    return weight.new_empty(bags, columns, dtype=torch.float32)
