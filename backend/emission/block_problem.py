"""Prepares conversions between floats and codes, whose parameters go block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.codegen.index_map import IndexMap
from vkq.backend.emission.arguments import optional_tensor, qparam_arguments
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value, compact, dense_strides
from vkq.backend.ir.views import memory_order
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.codebook import BAD_CODE, Coded, DecodeCodebook, EncodeCodebook
from vkq.backend.operations.conversion import (
    Conversion,
    Dequantize,
    Quantize,
    Rounding,
    bounds_message,
    dtype_bounds,
)
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.qparams import may_be_extreme


class Entries(NamedTuple):
    """A dense tensor, with `width` values for each element or for each block."""

    tensor: Value
    width: int = 1


@dataclass(frozen=True)
class BlockProblem:
    kernel: str  # one that includes blocks.glsl
    count: Size  # of elements
    block_of_element: IndexMap
    per_element: dict[str, Entries]
    per_block: dict[str, Entries]
    arguments: Arguments


@prepares(Quantize)
def _quantize(emitter: Emitter, quantize: Quantize, result: Value) -> Iterator[BlockProblem]:
    inverse = None if quantize.rounding == Rounding.QUOTIENT else quantize.inverse()
    arguments: Arguments = {"SCALE_IS_INVERTED": inverse is not None, "ROUNDING": quantize.rounding}
    kernel, (low, high) = "quantize", quantize.bounds
    if isinstance(low, Value) and isinstance(high, Value):
        kernel = "quantize_bounded"
        arguments |= optional_tensor(emitter, "lowest", low)
        arguments |= optional_tensor(emitter, "highest", high)
        arguments["bounds_fault"] = emitter.fault(bounds_message(result.dtype))
        low, high = dtype_bounds(result.dtype)
    arguments |= {"quant_min": low, "quant_max": high}
    scaled = quantize if inverse is None else replace(quantize, scale=inverse)
    yield _conversion(emitter, kernel, scaled, result, arguments)


@prepares(Dequantize)
def _dequantize(emitter: Emitter, dequantize: Dequantize, result: Value) -> Iterator[BlockProblem]:
    arguments: Arguments = {"SUBTRACT_INTEGERS": dequantize.subtract_integers}
    yield _conversion(emitter, "dequantize", dequantize, result, arguments)


def _conversion(
    emitter: Emitter, kernel: str, conversion: Conversion, target: Value, own: Arguments
) -> BlockProblem:
    order = memory_order(target)
    source = compact(in_order(emitter, conversion.source, order))
    arguments: Arguments = {
        **own,
        "SOURCE_FORMAT": source.format,
        "TARGET_FORMAT": target.format,
        "EXTREME_SCALES": may_be_extreme(conversion.scale),
    }
    per_block = {}
    for name, qparam in [("scale", conversion.scale), ("zero", conversion.zero_point)]:
        table, described = qparam_arguments(emitter, name, qparam)
        arguments |= described
        if table is not None:
            per_block[f"{name}s"] = Entries(table)
    blocks = conversion.blocks if per_block else Blocks.across(source.shape)
    per_element = {"source": Entries(source), "target": Entries(target)}
    index_map = _block_of_element(blocks, order)
    return BlockProblem(kernel, source.count, index_map, per_element, per_block, arguments)


@prepares(DecodeCodebook)
def _decode(emitter: Emitter, decode: DecodeCodebook, result: Value) -> Iterator[BlockProblem]:
    own: Arguments = {"fault": emitter.fault(BAD_CODE)}
    codes = compact(in_order(emitter, decode.source))
    tensors = {"source": Entries(codes), "target": Entries(result, decode.width)}
    yield _coded(emitter, "dequantize_codebook", decode, codes.count, tensors, own)


@prepares(EncodeCodebook)
def _encode(emitter: Emitter, encode: EncodeCodebook, result: Value) -> Iterator[BlockProblem]:
    values = compact(in_order(emitter, encode.source))
    tensors = {"source": Entries(values, encode.width), "target": Entries(result)}
    yield _coded(emitter, "quantize_codebook", encode, result.count, tensors, {})


def _coded(
    emitter: Emitter,
    kernel: str,
    coded: Coded,
    count: Size,
    tensors: dict[str, Entries],
    own: Arguments,
) -> BlockProblem:
    codebook = in_order(emitter, coded.codebook)
    arguments: Arguments = {
        **own,
        "SOURCE_FORMAT": tensors["source"].tensor.format,
        "TARGET_FORMAT": tensors["target"].tensor.format,
        "CODEBOOK_FORMAT": codebook.format,
        "ENTRIES": coded.entries,
        "WIDTH": coded.width,
    }
    per_block = {"codebook": Entries(codebook, coded.entries * coded.width)}
    index_map = _block_of_element(coded.blocks, range(len(coded.blocks.grid)))
    return BlockProblem(kernel, count, index_map, tensors, per_block, arguments)


def _block_of_element(blocks: Blocks, order: Sequence[int]) -> IndexMap:
    """For a tensor in this dim order. Each dimension is two axes: which block, and where in it."""
    strides = dense_strides(blocks.grid)
    axes: list[tuple[Size, Size]] = []
    for d in order:
        axes += [(blocks.grid[d], strides[d]), (blocks.block[d], 0)]
    return IndexMap.of(axes)
