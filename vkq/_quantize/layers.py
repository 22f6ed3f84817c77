"""Gives a layer a quantized weight, without a tensor subclass for export to unwrap.

`layer.weight` is dequantized when it is read, to a read-only tensor. So a model that reads it
directly, as nn.MultiheadAttention does, still runs, and export traces plain operators.
"""

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.utils.parametrize import register_parametrization

from vkq._quantize.fitting import fit, round_to_nearest
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.read_only import read_only
from vkq._quantize.weight_format import CodedWeight


def has_float_rows(layer: Module) -> bool:
    """Returns whether the layer has a matrix as its weight, which can be quantized."""
    return obstacle_in(layer, "weight") is None and layer.get_parameter("weight").dim() == 2


def obstacle_in(layer: Module, name: str) -> str | None:
    """Returns why this weight of the layer cannot be quantized, or None if it can."""
    weight = dict(layer.named_parameters(recurse=False)).get(name)
    if type(weight) is not Parameter or not weight.is_floating_point():
        return (
            "its weight is no plain parameter: it is computed, as by weight norm, or has a subclass"
        )
    if weight.dim() < 2 or weight.numel() <= weight.shape[channel_axis(layer)]:
        return "each of its rows has a single weight, which its own scale would only make larger"
    return None


def channel_axis(layer: Module) -> int:
    """Returns the dimension of its weight that runs over the outputs."""
    return int(getattr(layer, "transposed", False) is True)


def hold_codes(layer: Module, coded: CodedWeight, name: str = "weight") -> None:
    """Replaces the layer's float weight by codes, which decode to its dtype."""
    _parametrize(layer, name, _Codes(coded, layer.get_parameter(name).dtype))


def hold_channel_codes(layer: Module, search: bool) -> None:
    """Replaces a convolution's weight by int8 codes, with a scale for each output channel."""
    _parametrize(layer, "weight", _ChannelCodes(channel_axis(layer), search))


def _parametrize(layer: Module, name: str, decoder: Module) -> None:
    # A parameter of its own, since another layer may share this one, and codes have no gradient.
    setattr(layer, name, Parameter(layer.get_parameter(name).detach(), requires_grad=False))
    register_parametrization(layer, name, decoder, unsafe=True)


def holds_codes(layer: Module, name: str) -> bool:
    held = getattr(layer, "parametrizations", {})
    return name in held and isinstance(held[name][0], _Codes | _ChannelCodes)


class _ChannelCodes(Module):
    def __init__(self, axis: int, search: bool) -> None:
        super().__init__()
        self._axis, self._fit = axis, fit if search else round_to_nearest

    def right_inverse(self, weight: Tensor) -> list[Tensor]:
        by_channel = weight.detach().movedim(self._axis, 0)
        rows = by_channel.flatten(1)
        coded = self._fit(rows, IntegerFormat(8, rows.shape[1]))
        codes = coded.codes.view(by_channel.shape).movedim(0, self._axis)
        return [codes.contiguous(), coded.scales[:, 0].contiguous()]

    def forward(self, codes: Tensor, scales: Tensor) -> Tensor:
        weight = torch.ops.quantized_decomposed.dequantize_per_channel(
            codes, scales.float(), None, self._axis, -128, 127, torch.int8
        )
        return read_only(weight.to(scales.dtype))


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
