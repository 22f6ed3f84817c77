"""Remembers a layer as it was before it was quantized."""

from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import Module, Parameter

from vkq._module_copy import with_own_tables
from vkq._quantize.spill import Spilled

_COMPARED_ROWS = 4096


class FloatCopy:
    """Make it before the layer is quantized. `weight` has the layer's values, in any dtype."""

    def __init__(self, layer: Module, weight: Spilled) -> None:
        self.layer, self._weight = layer, weight
        self._dtype = layer.get_parameter("weight").dtype
        self._blank = with_own_tables(layer)
        self._blank.register_parameter("weight", None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns what the float layer gives."""
        return functional_call(self._blank, {"weight": self.float_weight()}, args, kwargs)

    def float_weight(self) -> Parameter:
        return Parameter(self._weight.load().to(self._dtype), requires_grad=False)

    def restore(self, weight: Parameter) -> None:
        """Makes the layer a float one again, in place. Tied layers must get the same `weight`."""
        restored = with_own_tables(self._blank)
        self.layer.__class__, self.layer.__dict__ = restored.__class__, restored.__dict__
        self.layer.register_parameter("weight", weight)


def narrowest_exact(weight: Tensor) -> Tensor:
    """Returns the weight in 16 bits if that loses nothing, as when its checkpoint had 16."""
    for dtype in (torch.bfloat16, torch.half):
        if all(rows.to(dtype).to(rows.dtype).equal(rows) for rows in weight.split(_COMPARED_ROWS)):
            return weight.to(dtype)
    return weight
