"""For an int8 KV cache: rows in PyTorch's layout of 8-bit codes, a scale and an offset."""

import torch

from vkq.backend.operations.packed_rows import TAIL_BYTES


@torch.library.custom_op("vkq::pack_rows", mutates_args=())
def pack_rows(x: torch.Tensor) -> torch.Tensor:
    """Rounds as embedding_bag_byte_prepack does. A row with a NaN stays NaN."""
    x, levels = x.float(), torch.tensor(255.0)
    low, high = x.aminmax(dim=-1, keepdim=True)
    codes = ((x - low) * (levels / (high - low + 1e-8))).round().nan_to_num().clamp(0, 255)
    tails = torch.cat([(high - low) / levels, low], -1).contiguous().view(torch.uint8)
    return torch.cat([codes.to(torch.uint8), tails], -1).contiguous()


@pack_rows.register_fake
def _packed_like(x: torch.Tensor) -> torch.Tensor:
    return x.new_empty(*x.shape[:-1], x.shape[-1] + TAIL_BYTES, dtype=torch.uint8)


@torch.library.custom_op("vkq::unpack_rows", mutates_args=())
def unpack_rows(rows: torch.Tensor) -> torch.Tensor:
    codes, tails = rows.split([rows.shape[-1] - TAIL_BYTES, TAIL_BYTES], -1)
    scales, offsets = tails.contiguous().view(torch.float32).double().split(1, -1)
    exact: torch.Tensor = codes * scales + offsets
    return exact.float()  # rounded once, as a fused multiply-add is


@unpack_rows.register_fake
def _unpacked_like(rows: torch.Tensor) -> torch.Tensor:
    return rows.new_empty(*rows.shape[:-1], rows.shape[-1] - TAIL_BYTES, dtype=torch.float32)
