"""Linear layers in torchao's MXFP8, MXFP6, MXFP4 and NVFP4, as plain tensors and operators.

The compiler finds the codes and the scales in what `_Decoder` computes, and packs them.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter
from torch.nn.utils.parametrize import register_parametrization

from vkq._module_copy import with_own_tables

_MX, _NVFP4 = "MXTensor", "NVFP4Tensor"
_EXPONENT_BITS, _FRACTION_WIDTH = 0x7F80_0000, 23
_TINY = torch.finfo(torch.float32).tiny


@dataclass(frozen=True)
class _SmallFloat:
    fraction_width: int
    least_normal: float
    largest: float

    def nearest(self, x: Tensor) -> Tensor:
        """Ties go to even, and it saturates."""
        x = x.clamp(-self.largest, self.largest)
        step = _power_below(x).clamp(min=self.least_normal) * 2.0**-self.fraction_width
        return (x / step).round() * step


_E2M1, _E4M3 = _SmallFloat(1, 1.0, 6.0), _SmallFloat(3, 2.0**-6, 448.0)
_ELEMENTS = {
    "torch.float4_e2m1fn_x2": _E2M1,
    "fp6_e2m3": _SmallFloat(3, 1.0, 7.5),
    "fp6_e3m2": _SmallFloat(2, 0.25, 28.0),
    "torch.float8_e4m3fn": _E4M3,
    "torch.float8_e5m2": _SmallFloat(2, 2.0**-14, 57344.0),
}


def has_block_floats(module: Module) -> bool:
    kind = type(module._parameters.get("weight")).__name__
    return type(module).forward is Linear.forward and kind in (_MX, _NVFP4)


def with_plain_block_floats(layer: Module) -> Module:
    clone, weight = with_own_tables(layer), layer._parameters["weight"]
    decoder = _Decoder(weight)
    clone.weight = Parameter(torch.empty(0), requires_grad=False)
    register_parametrization(clone, "weight", decoder, unsafe=True)
    if rounded := _activation_rounding(weight):
        clone.register_forward_pre_hook(lambda _, args: (rounded(args[0]).to(args[0].dtype),))
    return clone


class _Decoder(Module):
    def __init__(self, weight: Any) -> None:
        super().__init__()
        self._dtype = weight.dtype
        scales = weight.get_hp_scales() if type(weight).__name__ == _NVFP4 else _mx_scales(weight)
        scales = scales.detach().reshape(len(weight), -1, 1)
        blocks = weight.dequantize(torch.float32).detach().reshape(*scales.shape[:2], -1)
        # Every narrower format's numbers are among those of e4m3.
        is_e5m2 = weight.qdata.dtype == torch.float8_e5m2
        levels = torch.where(blocks == 0, 0.0, blocks / scales)
        self._stored = [levels.to(weight.qdata.dtype if is_e5m2 else torch.float8_e4m3fn), scales]

    def right_inverse(self, _placeholder: Tensor) -> list[Tensor]:
        return list(vars(self).pop("_stored"))

    def forward(self, levels: Tensor, scales: Tensor) -> Tensor:
        return (levels.float() * scales).flatten(1).to(self._dtype)


def _mx_scales(weight: Any) -> Tensor:
    from torchao.prototype.mx_formats.utils import from_blocked  # loaded, as the weight is its own

    exponents = weight.scale.view(torch.uint8)
    if weight.is_swizzled_scales:
        exponents = from_blocked(exponents, len(weight), weight.shape[1] // weight.block_size)
    return torch.exp2(exponents.float() - 127)


def _activation_rounding(weight: Any) -> partial[Tensor] | None:
    settings = weight.act_quant_kwargs
    if settings is None:
        return None
    if type(weight).__name__ == _MX:
        element, mode = _ELEMENTS[str(settings.elem_dtype)], settings.scaling_mode.name
        return partial(_in_mx, block=settings.block_size, element=element, mode=mode)
    fixed = 1.0 if weight.act_per_tensor_scale is None else float(weight.act_per_tensor_scale)
    tensor_scale = None if settings.use_dynamic_per_tensor_scale else fixed
    return partial(_in_nvfp4, block=settings.block_size, tensor_scale=tensor_scale)


def _in_mx(x: Tensor, block: int, element: _SmallFloat, mode: str) -> Tensor:
    """Each block's scale is a power of two, and the mode says how it is rounded to one."""
    blocks = torch.unflatten(x.float(), -1, (-1, block))
    largest = blocks.abs().amax(-1, keepdim=True)
    all_fraction_bits = (1 << _FRACTION_WIDTH) - 1
    if mode == "RCEIL":
        scales = _power_below(largest / element.largest, all_fraction_bits)
    else:
        half_a_step = 1 << _FRACTION_WIDTH - element.fraction_width - 1
        carry = {"FLOOR": 0, "EVEN": half_a_step, "CEIL": all_fraction_bits}[mode]
        scales = _power_below(largest, carry) / 2 ** (int(element.largest).bit_length() - 1)
    scales = scales.clamp(min=_TINY)
    return (element.nearest(blocks / scales) * scales).flatten(-2)


def _in_nvfp4(x: Tensor, block: int, tensor_scale: Any) -> Tensor:
    """Each block's scale is a float8 multiple of the tensor's. None chooses that on each call."""
    blocks = torch.unflatten(x.float(), -1, (-1, block))
    largest = blocks.abs().amax(-1, keepdim=True)
    if tensor_scale is None:
        tensor_scale = (largest.amax() / (_E4M3.largest * _E2M1.largest)).clamp(min=_TINY * 1024)
    multiples = _E4M3.nearest(
        (largest / _E2M1.largest / tensor_scale).clamp(min=_E4M3.least_normal)
    )
    levels = _E2M1.nearest(blocks * (1.0 / tensor_scale / multiples))
    scales: Tensor = multiples * tensor_scale
    return (levels * scales).flatten(-2)


def _power_below(x: Tensor, carry: int = 0) -> Tensor:
    """Returns the greatest power of two within each magnitude, once its bits gain `carry`."""
    return (x.view(torch.int32) + carry & _EXPONENT_BITS).view(torch.float32)
