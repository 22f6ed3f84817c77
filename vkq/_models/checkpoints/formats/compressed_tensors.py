"""The integer formats of compressed-tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vkq._models.checkpoints.layer_formats import (
    LAYER_FORMATS,
    LayerFormat,
    StoredLayer,
    Tensors,
    groups_in_order,
    require,
)


@LAYER_FORMATS.register("compressed-tensors")
def compressed_tensors(settings: Mapping[str, Any]) -> LayerFormat:
    from compressed_tensors.compressors import unpack_from_int32  # it is slow to import

    schemes = list((settings.get("config_groups") or {}).values())
    for layout in (each.get("format") or settings.get("format") for each in schemes):
        require("format", layout, ["pack-quantized", "int-quantized", "naive-quantized"])
    for weights in (each.get("weights") or {} for each in schemes):
        require("type", weights.get("type", "int"), ["int"])
        require("strategy", weights.get("strategy") or "group", ["tensor", "channel", "group"])
    require("sparsity", (settings.get("sparsity_config") or {}).get("format", "dense"), ["dense"])
    if settings.get("transform_config"):
        raise ValueError("the checkpoint has a transform_config, which vkq cannot read")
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
        groups = tensors.pop("weight_g_idx", groups_in_order(k, size))
        return StoredLayer(bits, codes, scales, zeros, groups)

    inputs = [each.get("input_activations") or {} for each in schemes]
    are_int8 = all(each.get("dynamic") and each.get("type", "int") == "int" for each in inputs)
    return LayerFormat("weight_scale", read, quantizes_inputs=are_int8)


def _for_each_row(table: Tensor, rows: int) -> Tensor:
    """One number may stand for the whole weight."""
    return table.reshape(1, 1).expand(rows, 1) if table.numel() == 1 else table.reshape(rows, -1)
