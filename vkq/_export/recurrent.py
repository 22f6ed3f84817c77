"""Lets an LSTM, a GRU or a plain RNN be traced for sequences of any length, and at once."""

from typing import Any

from torch.nn import Module

from vkq._module_copy import with_own_tables
from vkq._ops.recurrent_layers import OwnRecurrentOperator

_CACHED_WEIGHTS = ("_flat_weights", "_flat_weight_refs")


def with_any_length(module: Module) -> Module:
    """Returns a copy whose own `forward` ends in vkq's operator, where that has a kernel."""

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        # It keeps its weights in a list, and export objects to a trace's tensors there.
        cached = {name: value for name, value in vars(self).items() if name in _CACHED_WEIGHTS}
        try:
            with OwnRecurrentOperator():
                return original(self, *args, **kwargs)
        finally:
            vars(self).update(cached)

    clone, original = with_own_tables(module), type(module).forward
    forward.__wrapped__ = original  # type: ignore[attr-defined]  # export reads its signature
    clone.__class__ = type(type(module).__name__, (type(module),), {"forward": forward})
    return clone
