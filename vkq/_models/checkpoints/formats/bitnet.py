"""BitNet b1.58, as transformers saves it: ternary weights, and int8 activations for each token."""

from collections.abc import Mapping
from typing import Any

import torch

from vkq._models.checkpoints.layer_formats import (
    LAYER_FORMATS,
    LayerFormat,
    StoredLayer,
    Tensors,
    groups_in_order,
    require,
)
from vkq._quantize.scheme_choice import names_match


@LAYER_FORMATS.register("bitnet")
def bitnet(settings: Mapping[str, Any]) -> LayerFormat:
    layer_class = settings.get("linear_class", "bitlinear")
    require("class of layer", layer_class, ["bitlinear", "autobitlinear"])
    require("setting use_rms_norm", bool(settings.get("use_rms_norm")), [False])
    # Then the checkpoint has the weights of training, and each call rounds them.
    is_online = layer_class == "autobitlinear" and settings.get("quantization_mode") == "online"
    in_float = ["embed*", *(settings.get("modules_to_not_convert") or ["lm_head"])]

    def read_packed(tensors: Tensors) -> StoredLayer:
        """A byte has four codes, plus 1, from rows that lie a quarter of the layer apart."""
        packed, scale = tensors.pop("weight"), tensors.pop("weight_scale").float()
        if packed.dtype == torch.uint8:
            packed = torch.cat([packed >> shift & 3 for shift in (0, 2, 4, 6)]).char() - 1
        return _ternary(packed, 1 / scale if layer_class == "bitlinear" else scale)

    def read_floats(tensors: Tensors) -> StoredLayer:
        weight = tensors.pop("weight").float()
        inverse = 1 / weight.abs().mean().clamp(min=1e-5)
        return _ternary((weight * inverse).round().clamp(-1, 1), 1 / inverse)

    def is_spared(name: str, tensors: Tensors) -> bool:
        return tensors["weight"].dim() != 2 or any(names_match(name, each) for each in in_float)

    if is_online:
        return LayerFormat("weight", read_floats, True, True, is_spared)
    return LayerFormat(
        "weight_scale", read_packed, quantizes_inputs=True, has_symmetric_inputs=True
    )


def _ternary(codes: torch.Tensor, scale: torch.Tensor) -> StoredLayer:
    rows, columns = codes.shape
    scales = scale.reshape(1, 1).expand(rows, 1)
    return StoredLayer(2, codes.char(), scales, None, groups_in_order(columns, -1))
