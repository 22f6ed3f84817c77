"""Quantizes a layer as torchao's Intx configurations do, but without a tensor subclass.

`layer.weight` stays an ordinary tensor, dequantized when it is read. So a model that reads it
directly, as nn.MultiheadAttention does, still runs, and export traces three plain operators.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.utils.parametrize import register_parametrization
from torchao.quantization import IntxUnpackedToInt8Tensor

_INT4: torch.dtype = vars(torch)["int4"]  # PyTorch's type stubs lack it
_GROUP = 32
_INT8_RANGE = (-128, 127)


def has_float_weight(layer: Module) -> bool:
    """Not if it is quantized already, or computed from other parameters, as by weight norm."""
    weight = dict(layer.named_parameters(recurse=False)).get("weight")
    return type(weight) is Parameter and weight.is_floating_point() and weight.numel() > 0


def quantize_weight(layer: Module, bits: int) -> None:
    weight = layer.get_parameter("weight")
    k = weight.shape[1]
    bits, block = (4, (1, _GROUP)) if bits == 4 and k % _GROUP == 0 else (8, (1, k))
    # A parameter of its own, since another layer may share this one, and codes have no gradient.
    layer.weight = Parameter(weight.detach(), requires_grad=False)
    register_parametrization(layer, "weight", _Codes(bits, block, weight.dtype), unsafe=True)


def quantize_input(layer: Module) -> None:
    layer.register_forward_pre_hook(_quantize_first_argument, with_kwargs=True)


class _Codes(Module):
    """Holds a weight as symmetric codes, with a scale for each block."""

    def __init__(self, bits: int, block: tuple[int, int], dtype: torch.dtype) -> None:
        super().__init__()
        self.bits, self.block, self.dtype = bits, block, dtype

    def right_inverse(self, weight: Tensor) -> list[Tensor]:
        code_dtype = _INT4 if self.bits == 4 else torch.int8
        quantized = IntxUnpackedToInt8Tensor.from_hp(weight, self.block, code_dtype)
        return [quantized.qdata, quantized.scale, quantized.zero_point]

    def forward(self, codes: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        limit = 1 << (self.bits - 1)
        weight: Tensor = torch.ops.torchao.dequantize_affine(
            codes, self.block, scales, zeros, torch.int8, -limit, limit - 1, self.dtype
        )
        return weight


def _quantize_first_argument(
    _layer: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if args:
        return (_rounded_to_int8(args[0]), *args[1:]), kwargs
    name, value = next(iter(kwargs.items()))
    return args, kwargs | {name: _rounded_to_int8(value)}


def _rounded_to_int8(x: Tensor) -> Tensor:
    """With a scale and a zero point for each token."""
    ops, block = torch.ops.torchao, [1] * (x.dim() - 1) + [x.shape[-1]]
    scales, zeros = ops.choose_qparams_affine(
        x, "ASYMMETRIC", block, torch.int8, *_INT8_RANGE, zero_point_dtype=torch.int8
    )
    codes = ops.quantize_affine(x, block, scales, zeros, torch.int8, *_INT8_RANGE)
    rounded: Tensor = ops.dequantize_affine(
        codes, block, scales, zeros, torch.int8, *_INT8_RANGE, x.dtype
    )
    return rounded
