"""Remembers a layer as it was before it was quantized."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from vkq._module_copy import with_own_tables
from vkq._quantize.spill import Spilled

_COMPARED_ROWS = 4096


class FloatCopy:
    """Make it before the layer is quantized. `weights` have the layer's values, in any dtype."""

    def __init__(self, layer: Module, weights: Mapping[str, Spilled]) -> None:
        self.layer, self._weights = layer, weights
        self._dtype = layer.get_parameter(next(iter(weights))).dtype
        self._blank = with_own_tables(layer)
        self._blank._parameters.update(dict.fromkeys(weights))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns what the float layer gives."""
        return self._with(self.float_weights())(*args, **kwargs)

    def float_weights(self) -> dict[str, Parameter]:
        return {
            name: Parameter(kept.load().to(self._dtype), requires_grad=False)
            for name, kept in self._weights.items()
        }

    def restore(self, weights: Mapping[str, Parameter]) -> None:
        """Makes the layer a float one again, in place. Tied layers must get the same `weights`."""
        restored = self._with(weights)
        self.layer.__class__, self.layer.__dict__ = restored.__class__, restored.__dict__

    def _with(self, weights: Mapping[str, Parameter]) -> Module:
        layer = with_own_tables(self._blank)
        for name, weight in weights.items():
            setattr(layer, name, weight)
        return layer


def narrowest_exact(weight: Tensor) -> Tensor:
    """Returns the weight in 16 bits if that loses nothing, as when its checkpoint had 16."""
    for dtype in (torch.bfloat16, torch.half):
        if all(rows.to(dtype).to(rows.dtype).equal(rows) for rows in weight.split(_COMPARED_ROWS)):
            return weight.to(dtype)
    return weight
