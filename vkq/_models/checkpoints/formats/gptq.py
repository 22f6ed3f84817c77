"""GPTQ, as AutoGPTQ and GPTQModel pack it."""

from collections.abc import Mapping
from typing import Any

from vkq._models.checkpoints.layer_formats import (
    LAYER_FORMATS,
    LayerFormat,
    StoredLayer,
    Tensors,
    as_signed,
    groups_in_order,
    require,
    unpack_fields,
)


@LAYER_FORMATS.register("gptq")
def gptq(settings: Mapping[str, Any]) -> LayerFormat:
    layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    require("format", layout, ["gptq", "gptq_v2"])
    require("word", str(settings.get("pack_dtype", "int32")).removeprefix("torch."), ["int32"])

    def read(tensors: Tensors) -> StoredLayer:
        scales, zero_words = tensors.pop("scales").T, tensors.pop("qzeros")
        bits = zero_words.shape[1] * 32 // len(scales)  # some layers may have more than others
        codes, zeros = (
            unpack_fields(tensors.pop("qweight").T, bits),
            unpack_fields(zero_words, bits).T,
        )
        if layout == "gptq":  # the first version stores each zero point less one
            zeros = (zeros + 1) % (1 << bits)
        groups = tensors.pop(
            "g_idx", groups_in_order(codes.shape[1], settings.get("group_size", -1))
        )
        return StoredLayer(bits, as_signed(codes, bits), scales, as_signed(zeros, bits), groups)

    return LayerFormat("qweight", read)
