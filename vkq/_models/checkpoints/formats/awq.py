"""AWQ, in the GEMM layout of AutoAWQ."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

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

_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # of eight neighbouring codes, in their word


@LAYER_FORMATS.register("awq")
def awq(settings: Mapping[str, Any]) -> LayerFormat:
    require(
        "format", str(settings.get("version") or settings.get("format") or "gemm").lower(), ["gemm"]
    )
    require("width in bits", settings.get("bits", 4), [4])

    def unpacked(words: Tensor) -> Tensor:
        fields = unpack_fields(words, 4).unflatten(1, (-1, 8))[..., _AWQ_PLACES]
        return as_signed(fields.flatten(1).T, 4)

    def read(tensors: Tensors) -> StoredLayer:
        codes, zeros = unpacked(tensors.pop("qweight")), unpacked(tensors.pop("qzeros"))
        groups = groups_in_order(codes.shape[1], settings.get("group_size", 128))
        return StoredLayer(4, codes, tensors.pop("scales").T, zeros, groups)

    return LayerFormat("qweight", read)
