"""Gives a layer a quantized weight, without a tensor subclass for export to unwrap.

`layer.weight` is dequantized when it is read, to a read-only tensor. So a model that reads it
directly, as nn.MultiheadAttention does, still runs, and export traces plain operators.
"""

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.utils.parametrize import register_parametrization

from vkq._quantize.fitting import fit
from vkq._quantize.read_only import read_only
from vkq._quantize.weight_format import CodedWeight


def has_float_rows(layer: Module) -> bool:
    """Returns whether the layer has a weight that can be quantized.

    It has none if that is quantized already, or computed from others, as by weight norm. Nor if a
    row has a single element, which its own scale would only make larger.
    """
    weight = dict(layer.named_parameters(recurse=False)).get("weight")
    if type(weight) is not Parameter or not weight.is_floating_point():
        return False
    return weight.dim() == 2 and weight.shape[0] > 0 and weight.shape[1] > 1


def hold_codes(layer: Module, coded: CodedWeight) -> None:
    """Replaces the layer's float weight by codes, which decode to its dtype."""
    weight = layer.get_parameter("weight")
    # A parameter of its own, since another layer may share this one, and codes have no gradient.
    layer.weight = Parameter(weight.detach(), requires_grad=False)
    register_parametrization(layer, "weight", _Codes(coded, weight.dtype), unsafe=True)


class _Codes(Module):
    """Holds a weight as codes, scales, and either zero points or a codebook."""

    def __init__(self, coded: CodedWeight, dtype: torch.dtype) -> None:
        super().__init__()
        self.format, self.dtype = coded.format, dtype
        self._first: CodedWeight | None = coded

    def right_inverse(self, weight: Tensor) -> list[Tensor]:
        """PyTorch calls this on registration, and then for each weight that is assigned."""
        coded, self._first = self._first or fit(weight, self.format), None
        return self.format.stored_tensors(coded)

    def forward(self, *stored: Tensor) -> Tensor:
        return read_only(self.format.decode(stored, self.dtype))
