"""torch.ops.vkq.quantize_codebook, and the lookup behind torchao's plain codebook config."""

import math

import torch


@torch.library.custom_op("vkq::quantize_codebook", mutates_args=())
def quantize_codebook(
    x: torch.Tensor,
    codebook: torch.Tensor,
    nbits: int,
    block_size: list[int],
    output_dtype: torch.dtype = torch.int32,
) -> torch.Tensor:
    """The inverse of torch.ops.quant.dequantize_codebook: the first of the nearest entries."""
    codes: torch.Tensor = _codes_like(x, codebook, nbits, block_size, output_dtype).zero_()
    if codes.numel() == 0:
        return codes
    width = codebook.shape[-1]
    grid = codebook.shape[:-2]
    split = [
        n for count, size in zip(grid, codes.shape, strict=True) for n in (count, size // count)
    ]
    vectors = x.float().reshape(*split, width)
    books = codebook.float().reshape(*(n for count in grid for n in (count, 1)), -1, width)
    nearest = torch.full(split, math.inf)
    for code in range(2**nbits):
        gaps = (vectors - books[..., code, :]).unbind(-1)
        distance = gaps[0].abs() if width == 1 else sum((g * g for g in gaps), torch.zeros(()))
        codes.view(split).masked_fill_(distance < nearest, code)
        nearest = torch.fmin(nearest, distance)
    return codes


@quantize_codebook.register_fake
def _codes_like(
    x: torch.Tensor,
    codebook: torch.Tensor,
    nbits: int,
    block_size: list[int],
    output_dtype: torch.dtype = torch.int32,
) -> torch.Tensor:
    rank = len(block_size)
    if not 1 <= nbits <= 8 or output_dtype not in (torch.uint8, torch.int32, torch.int64):
        raise ValueError("nbits must be from 1 to 8, and output_dtype uint8, int32 or int64")
    if codebook.dim() != rank + 2 or codebook.shape[-2] != 2**nbits:
        raise ValueError(f"the codebook {list(codebook.shape)} is not [*blocks, {2**nbits}, width]")
    width = codebook.shape[-1]
    if x.dim() < rank or tuple(x.shape[rank:]) not in [(width,), () if width == 1 else (width,)]:
        raise ValueError(f"x is {list(x.shape)}, not {rank} dimensions of vectors of {width}")
    for size, length, count in zip(x.shape, block_size, codebook.shape, strict=False):
        if count != 1 if length == -1 else count * length != size:
            raise ValueError(
                f"{count} codebooks for blocks of {length} do not cover a size of {size}"
            )
    return x.new_empty(x.shape[:rank], dtype=output_dtype)


@torch.library.custom_op("vkq::dequantize_scaled_codebook", mutates_args=())
def dequantize_scaled_codebook(
    codes: torch.Tensor, codebook: torch.Tensor, scales: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    """Each of the codebook's [entries, height, width] is a tile; scales are [rows, groups, 1]."""
    entries = codebook.float().index_select(0, codes.flatten().int())
    tiles = entries.unflatten(0, codes.shape).permute(0, 2, 1, 3)
    groups: torch.Tensor = tiles.reshape(*scales.shape[:2], -1) * scales.float()
    return groups.flatten(1).to(dtype)


@dequantize_scaled_codebook.register_fake
def _matrix_like(
    codes: torch.Tensor, codebook: torch.Tensor, scales: torch.Tensor, dtype: torch.dtype
) -> torch.Tensor:
    shape = [count * size for count, size in zip(codes.shape, codebook.shape[1:], strict=True)]
    return codebook.new_empty(shape, dtype=dtype)
