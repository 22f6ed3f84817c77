"""Lets an LSTM, a GRU or a plain RNN be traced for sequences of any length, and at once."""

from typing import Any

import torch
from torch.nn import Module, RNNBase
from torch.overrides import TorchFunctionMode

from vkq._module_copy import with_own_tables
from vkq._ops.recurrent_layers import recurrent_layers
from vkq.backend.operations.recurrent_layer import MAX_UNITS

_CELLS = {getattr(torch, name): name for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}
_CACHED_WEIGHTS = ("_flat_weights", "_flat_weight_refs")


def has_a_recurrent_kernel(module: Module) -> bool:
    return isinstance(module, RNNBase) and not module.proj_size and module.hidden_size <= MAX_UNITS


def with_any_length(module: Module) -> Module:
    """Returns a copy whose own `forward` ends in vkq's operator, in place of PyTorch's."""

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        # It keeps its weights in a list, and export objects to a trace's tensors there.
        cached = {name: value for name, value in vars(self).items() if name in _CACHED_WEIGHTS}
        try:
            with _OwnOperator():
                return original(self, *args, **kwargs)
        finally:
            vars(self).update(cached)

    clone, original = with_own_tables(module), type(module).forward
    forward.__wrapped__ = original  # type: ignore[attr-defined]  # export reads its signature
    clone.__class__ = type(type(module).__name__, (type(module),), {"forward": forward})
    return clone


class _OwnOperator(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_packed_sequence = function in _CELLS and not isinstance(args[3], bool)
        if function not in _CELLS or is_packed_sequence:
            return function(*args, **(kwargs or {}))
        x, state, parameters, has_biases, layers, dropout, is_training, *layout = args
        if dropout and is_training:  # lowering refuses that, with the cause
            return function(*args)
        states = [state] if isinstance(state, torch.Tensor) else list(state)
        settings = has_biases, layers, *layout
        return tuple(recurrent_layers(_CELLS[function], x, states, list(parameters), *settings))
