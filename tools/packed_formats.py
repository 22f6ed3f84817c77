"""A linear layer in each quantized format that others make, for the tests and a benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter
from torch.nn.functional import linear
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import to_nf4

import vkq  # noqa: F401  (defines the codebook's operators)

FLOAT8, FLOAT4 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2


@dataclass(frozen=True)
class Packed:
    layer: Module
    reference: Callable[[Tensor], Tensor]  # eager PyTorch
    stored_bytes: int  # of its codes and scales, as the format has them


class Computed(Module):
    """A function of the input and of some buffers."""

    def __init__(self, function: Callable[..., Tensor], **buffers: Tensor) -> None:
        super().__init__()
        self._function = function
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, **dict(self.named_buffers()))


def with_weight(weight: Tensor) -> Linear:
    layer = Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight = Parameter(weight, requires_grad=False)
    return layer


def _itself(layer: Module, stored_bytes: int) -> Packed:
    return Packed(layer, layer, stored_bytes)


def _codebook(weight: Tensor) -> Packed:
    import torchao.prototype.quantization.codebook_coreml  # noqa: F401  (defines the lookup)

    book = torch.randn(1, 1, 16, 1)
    codes = torch.ops.vkq.quantize_codebook(weight, book, 4, [-1, -1])
    look_up = torch.ops.quant.dequantize_codebook
    layer = Computed(lambda x, c, b: linear(x, look_up(c, b, 4, [-1, -1])), c=codes, b=book)
    return _itself(layer, weight.numel() // 2 + book.nbytes)


def _nf4(weight: Tensor) -> Packed:
    return _itself(with_weight(to_nf4(weight, 64, 256)), weight.numel() * 33 // 64)


def _block_floats(coded: Any) -> Packed:
    decoded = coded.dequantize(torch.float32)
    stored_bytes = coded.qdata.nbytes + coded.scale.nbytes
    return Packed(with_weight(coded), lambda x: linear(x, decoded), stored_bytes)


def _nvfp4(weight: Tensor) -> Packed:
    scale = per_tensor_amax_to_scale(weight.abs().max())
    return _block_floats(NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=scale))


def _fake_quantized(weight: Tensor) -> Packed:
    def forward(x: Tensor, weight: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x, 0.03, 5, -128, 127)
        return linear(x, torch.fake_quantize_per_channel_affine(weight, scales, zeros, 0, -8, 7))

    scales, zeros = weight.abs().amax(1) / 7, torch.zeros(len(weight), dtype=torch.int32)
    layer = Computed(forward, weight=weight, scales=scales, zeros=zeros)
    return _itself(layer, weight.numel() // 2 + scales.nbytes)


def _scaled_mm(weight: Tensor) -> Packed:
    def forward(x: Tensor, codes: Tensor, scale: Tensor) -> Tensor:
        own = x.abs().amax() / 448
        return torch._scaled_mm((x / own).to(FLOAT8), codes.T, own, scale, out_dtype=torch.float32)

    scale = weight.abs().amax() / 448
    return _itself(
        Computed(forward, codes=(weight / scale).to(FLOAT8), scale=scale), weight.numel()
    )


def _ternary(weight: Tensor) -> Packed:
    """As BitNet is written for training."""

    def forward(x: Tensor, weight: Tensor) -> Tensor:
        scale = 1 / weight.abs().mean()
        return linear(x, weight + ((weight * scale).round().clamp(-1, 1) / scale - weight).detach())

    return _itself(Computed(forward, weight=weight), weight.numel() // 4)


FORMATS: dict[str, Callable[[Tensor], Packed]] = {
    "codebook of int32 codes": _codebook,
    "NF4": _nf4,
    "fake_quantize": _fake_quantized,
    "_scaled_mm": _scaled_mm,
    "MXFP8": lambda weight: _block_floats(MXTensor.to_mx(weight, FLOAT8, 32)),
    "MXFP4": lambda weight: _block_floats(MXTensor.to_mx(weight, FLOAT4, 32)),
    "NVFP4": _nvfp4,
    "ternary": _ternary,
}
