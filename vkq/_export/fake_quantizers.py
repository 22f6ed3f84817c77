"""Freezes the modules of quantization-aware training, which branch on their own buffers."""

from typing import Any

import torch
from torch import Tensor
from torch.ao import quantization as eager
from torch.nn import Identity, Module
from torchao.quantization import pt2e


def is_fake_quantizer(module: Module) -> bool:
    return isinstance(module, eager.FakeQuantize | pt2e.FakeQuantize)


def frozen(quantizer: Any) -> Module:
    """Returns a module that rounds as this one does now."""
    if not quantizer.fake_quant_enabled.item():
        return Identity()
    is_fixed = type(quantizer).__name__ == "FixedQParamsFakeQuantize"
    if quantizer.observer_enabled.item() and not is_fixed:
        raise ValueError(
            "a FakeQuantize module still observes, so each call would change its scale. "
            "Call model.apply(torch.ao.quantization.disable_observer) first"
        )
    return _FrozenQuantizer(quantizer)


class _FrozenQuantizer(Module):
    scale: Tensor
    zero_point: Tensor

    def __init__(self, quantizer: Any) -> None:
        super().__init__()
        observer = quantizer.activation_post_process
        self._bounds = observer.quant_min, observer.quant_max
        self._axis = quantizer.ch_axis if quantizer.is_per_channel else None
        self.register_buffer("scale", quantizer.scale.detach().clone())
        self.register_buffer("zero_point", quantizer.zero_point.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        if self._axis is None:
            return torch.fake_quantize_per_tensor_affine(
                x, self.scale, self.zero_point, *self._bounds
            )
        return torch.fake_quantize_per_channel_affine(
            x, self.scale, self.zero_point, self._axis, *self._bounds
        )
