"""How GPTQ, AWQ and compressed-tensors store a linear layer: weight = (code - zero) * scale."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from vkq._cli.output import CommandError

Tensors: TypeAlias = dict[str, Tensor]  # one layer's, by the last part of their names
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # of eight neighbouring codes, in their word


@dataclass(frozen=True)
class StoredLayer:
    bits: int
    codes: Tensor  # [N, K], signed
    scales: Tensor  # [N, groups]
    zeros: Tensor | None  # [N, groups], signed
    groups: Tensor  # [K]: each column's


@dataclass(frozen=True)
class LayerFormat:
    marker: str  # the tensor that every quantized layer has
    read: Callable[[Tensors], StoredLayer]  # it removes the tensors that it has used
    quantizes_inputs: bool = False


def layer_format(settings: Mapping[str, Any]) -> LayerFormat:
    """From a checkpoint's quantization_config."""
    readers = {"gptq": _gptq, "awq": _awq, "compressed-tensors": _compressed_tensors}
    _require("method", settings.get("quant_method"), [*readers, "torchao"])
    return readers[settings["quant_method"]](settings)


def _require(noun: str, found: object, known: list[Any]) -> None:
    if found not in known:
        raise CommandError(
            f"the checkpoint's quantization {noun} is {found}, which vkq cannot read. "
            f"It reads {', '.join(map(str, known))}"
        )


def _fields(words: Tensor, bits: int) -> Tensor:
    """Each row of int32 is a stream of unsigned fields, lowest bits first."""
    stream = np.unpackbits(words.contiguous().numpy().view(np.uint8), axis=1, bitorder="little")
    fields = np.packbits(stream.reshape(len(words), -1, bits), axis=2, bitorder="little")
    return torch.from_numpy(fields[..., 0]).short()


def _signed(fields: Tensor, bits: int) -> Tensor:
    return (fields - (1 << bits - 1)).to(torch.int8)


def _in_order(k: int, group_size: int) -> Tensor:
    return torch.arange(k) // (group_size if group_size > 0 else k)


def _gptq(settings: Mapping[str, Any]) -> LayerFormat:
    layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    _require("format", layout, ["gptq", "gptq_v2"])
    _require("word", str(settings.get("pack_dtype", "int32")).removeprefix("torch."), ["int32"])

    def read(tensors: Tensors) -> StoredLayer:
        scales, zero_words = tensors.pop("scales").T, tensors.pop("qzeros")
        bits = zero_words.shape[1] * 32 // len(scales)  # some layers may have more than others
        codes, zeros = _fields(tensors.pop("qweight").T, bits), _fields(zero_words, bits).T
        if layout == "gptq":  # the first version stores each zero point less one
            zeros = (zeros + 1) % (1 << bits)
        groups = tensors.pop("g_idx", _in_order(codes.shape[1], settings.get("group_size", -1)))
        return StoredLayer(bits, _signed(codes, bits), scales, _signed(zeros, bits), groups)

    return LayerFormat("qweight", read)


def _awq(settings: Mapping[str, Any]) -> LayerFormat:
    _require(
        "format", str(settings.get("version") or settings.get("format") or "gemm").lower(), ["gemm"]
    )
    _require("width in bits", settings.get("bits", 4), [4])

    def unpacked(words: Tensor) -> Tensor:
        fields = _fields(words, 4).unflatten(1, (-1, 8))[..., _AWQ_PLACES]
        return _signed(fields.flatten(1).T, 4)

    def read(tensors: Tensors) -> StoredLayer:
        codes, zeros = unpacked(tensors.pop("qweight")), unpacked(tensors.pop("qzeros"))
        groups = _in_order(codes.shape[1], settings.get("group_size", 128))
        return StoredLayer(4, codes, tensors.pop("scales").T, zeros, groups)

    return LayerFormat("qweight", read)


def _compressed_tensors(settings: Mapping[str, Any]) -> LayerFormat:
    from compressed_tensors.compressors import unpack_from_int32  # it is slow to import

    schemes = list((settings.get("config_groups") or {}).values())
    for layout in (each.get("format") or settings.get("format") for each in schemes):
        _require("format", layout, ["pack-quantized", "int-quantized", "naive-quantized"])
    for weights in (each.get("weights") or {} for each in schemes):
        _require("type", weights.get("type", "int"), ["int"])
        _require("strategy", weights.get("strategy") or "group", ["tensor", "channel", "group"])
    _require("sparsity", (settings.get("sparsity_config") or {}).get("format", "dense"), ["dense"])
    if settings.get("transform_config"):
        raise CommandError("the checkpoint has a transform_config, which vkq cannot read")
    sizes = {(each.get("weights") or {}).get("group_size") or -1 for each in schemes}

    def read(tensors: Tensors) -> StoredLayer:
        scales, zeros = tensors.pop("weight_scale"), tensors.pop("weight_zero_point", None)
        if "weight_packed" in tensors:
            words, shape = tensors.pop("weight_packed"), tensors.pop("weight_shape").tolist()
            bits = words.shape[1] * 32 // shape[1]
            codes = unpack_from_int32(words, bits, torch.Size(shape))
            if zeros is not None and zeros.dtype == torch.int32:
                zeros = unpack_from_int32(zeros, bits, scales.shape, packed_dim=0)
        else:
            bits, codes = 8, tensors.pop("weight")
        n, k = codes.shape
        scales, zeros = _for_each_row(scales, n), None if zeros is None else _for_each_row(zeros, n)
        count = scales.shape[1]
        size = next((s for s in sizes if s > 0 and -(-k // s) == count), k // count)
        groups = tensors.pop("weight_g_idx", _in_order(k, size))
        return StoredLayer(bits, codes, scales, zeros, groups)

    inputs = [each.get("input_activations") or {} for each in schemes]
    are_int8 = all(each.get("dynamic") and each.get("type", "int") == "int" for each in inputs)
    return LayerFormat("weight_scale", read, quantizes_inputs=are_int8)


def _for_each_row(table: Tensor, rows: int) -> Tensor:
    """One number may stand for the whole weight."""
    return table.reshape(1, 1).expand(rows, 1) if table.numel() == 1 else table.reshape(rows, -1)
