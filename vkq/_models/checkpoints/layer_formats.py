"""How a quantized checkpoint stores a linear layer: weight = (code - zero) * scale."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from vkq._registry import Registry

Tensors: TypeAlias = dict[str, Tensor]  # one layer's, by the last part of their names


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
    has_symmetric_inputs: bool = False
    spares: Callable[[str, Tensors], bool] = lambda _name, _tensors: False  # despite the marker


# By a checkpoint's `quant_method`. Each takes its whole `quantization_config`.
LAYER_FORMATS = Registry[Callable[[Mapping[str, Any]], LayerFormat]](
    "vkq._models.checkpoints.formats"
)


def layer_format(settings: Mapping[str, Any]) -> LayerFormat:
    readers = LAYER_FORMATS.all()
    require("method", settings.get("quant_method"), [*readers, "torchao"])
    return readers[settings["quant_method"]](settings)


def require(noun: str, found: object, known: list[Any]) -> None:
    if found not in known:
        raise ValueError(
            f"the checkpoint's quantization {noun} is {found}, which vkq cannot read. "
            f"It reads {', '.join(map(str, known))}"
        )


def unpack_fields(words: Tensor, bits: int) -> Tensor:
    """Splits each row of int32 into unsigned fields, lowest bits first."""
    stream = np.unpackbits(words.contiguous().numpy().view(np.uint8), axis=1, bitorder="little")
    fields = np.packbits(stream.reshape(len(words), -1, bits), axis=2, bitorder="little")
    return torch.from_numpy(fields[..., 0]).short()


def as_signed(fields: Tensor, bits: int) -> Tensor:
    return (fields - (1 << bits - 1)).to(torch.int8)


def groups_in_order(k: int, group_size: int) -> Tensor:
    return torch.arange(k) // (group_size if group_size > 0 else k)
