"""Remembers a layer as it was before it was quantized."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import Module, Parameter


class FloatCopy:
    """Must be made before the layer is quantized.

    Attributes:
        weight: The float weight, which may be replaced by the same values in a narrower dtype.
    """

    def __init__(self, layer: Module) -> None:
        self.layer, self.weight = layer, layer.get_parameter("weight").detach()
        self._dtype = self.weight.dtype
        self._blank = _with_own_tables(layer)
        self._blank.register_parameter("weight", None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns what the float layer gives."""
        return functional_call(self._blank, {"weight": self.weight.to(self._dtype)}, args, kwargs)

    def float_weight(self) -> Parameter:
        return Parameter(self.weight.to(self._dtype), requires_grad=False)

    def restore(self, weight: Parameter) -> None:
        """Makes the layer a float one again, in place. Tied layers must get the same `weight`."""
        restored = _with_own_tables(self._blank)
        self.layer.__class__, self.layer.__dict__ = restored.__class__, restored.__dict__
        self.layer.register_parameter("weight", weight)


def narrowest_exact(weight: Tensor) -> Tensor:
    """Returns the weight in 16 bits if that loses nothing, as when its checkpoint had 16."""
    for dtype in (torch.bfloat16, torch.half):
        if torch.equal((narrow := weight.detach().to(dtype)).to(weight.dtype), weight):
            return narrow
    return weight.detach()


def _with_own_tables(layer: Module) -> Module:
    """Returns a copy that shares the tensors, but not the tables of parameters and hooks."""
    clone = copy.copy(layer)
    clone.__dict__ = {
        name: copy.copy(value) if isinstance(value, dict | set) else value
        for name, value in vars(layer).items()
    }
    return clone
