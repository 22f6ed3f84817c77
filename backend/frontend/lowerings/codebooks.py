"""torchao's codebook lookup, and its inverse."""

from collections.abc import Sequence

import torch

from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Shape, Size, at_most, describe, equal
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import narrow, permute
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.codebook import DecodeCodebook, EncodeCodebook
from vkq.backend.operations.conversion import dequantize
from vkq.backend.operations.layouts import reshape


def _codebooks(
    graph: Graph, shape: Shape, codebook: Value, bits: int, block: Sequence[Size]
) -> tuple[Value, Blocks]:
    if codebook.rank != len(shape) + 2 or codebook.shape[-2] != 2**bits:
        raise Unsupported(
            f"the codebook {describe(codebook.shape)} is not [*blocks, {2**bits}, width]"
        )
    if not isinstance(codebook.shape[-1], int) or codebook.shape[-1] == 0:
        raise Unsupported("a codebook's entries need a static width")
    sizes = [size if length == -1 else length for size, length in zip(shape, block, strict=False)]
    blocks = Blocks.of_size(graph, shape, sizes)
    for d, count in enumerate(blocks.grid):
        message = "there are {} codebooks for {} blocks"
        graph.require(at_most(count, codebook.shape[d]), message, codebook.shape[d], count)
        codebook = narrow(codebook, d, 0, count)
    return codebook, blocks


@lowers("quant.dequantize_codebook", keep_whole=True)
def dequantize_codebook(
    graph: Graph,
    codes: Value,
    codebook: Value,
    bits: int,
    block: Sequence[Size],
    dtype: torch.dtype,
) -> Value:
    if not codes.format.is_integer:
        raise Unsupported("the codes must be integers")
    operation = DecodeCodebook(codes, *_codebooks(graph, codes.shape, codebook, bits, block))
    shape = codes.shape if operation.width == 1 else (*codes.shape, operation.width)
    return graph.compute(operation, empty(shape, dtype))


@lowers("vkq.quantize_codebook")
def quantize_codebook(
    graph: Graph,
    x: Value,
    codebook: Value,
    bits: int,
    block: Sequence[Size],
    dtype: torch.dtype,
) -> Value:
    shape = x.shape[: len(block)]
    operation = EncodeCodebook(x, *_codebooks(graph, shape, codebook, bits, block))
    result = empty(shape, dtype)
    message = "the input has {} values, and its codes stand for {}"
    graph.require(equal(x.count, result.count * operation.width), message, x.count, result.count)
    return graph.compute(operation, result)


@lowers("vkq.dequantize_scaled_codebook")
def dequantize_scaled_codebook(
    graph: Graph, codes: Value, codebook: Value, scales: Value, dtype: torch.dtype
) -> Value:
    """Each entry is a tile of the matrix."""
    (rows, columns), (entries, height, width) = codes.shape, codebook.shape
    assert isinstance(entries, int)
    book = reshape(graph, codebook, [1, 1, entries, height * width])
    tiles = dequantize_codebook(
        graph, codes, book, entries.bit_length() - 1, [-1, -1], torch.float32
    )
    tiles = permute(reshape(graph, tiles, [rows, columns, height, width]), [0, 2, 1, 3])
    matrix = reshape(graph, tiles, [rows * height, columns * width])
    blocks = Blocks.of_size(graph, matrix.shape, [1, matrix.shape[1] // scales.shape[1]])
    return dequantize(graph, matrix, scales, 0, blocks, dtype)
