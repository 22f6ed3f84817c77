"""LSTM, GRU and plain RNN as one operator whose sequences may have a dynamic length.

PyTorch finds the shapes of its own operators by running every step, which fixes that length.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vkq.backend.operations.recurrent_layer import MAX_UNITS

_CELLS = {getattr(torch, name): name for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}


@torch.library.custom_op("vkq::recurrent_layers", mutates_args=())
def recurrent_layers(
    cell: str,
    x: Tensor,
    states: list[Tensor],
    parameters: list[Tensor],
    has_biases: bool,
    layer_count: int,
    is_bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    """Runs `torch.lstm`, `gru`, `rnn_tanh` or `rnn_relu`. Returns the outputs, and each state."""
    settings = has_biases, layer_count, is_bidirectional, batch_first
    return _by_pytorch(cell, x, states, parameters, *settings)


def _by_pytorch(
    cell: str, x: Tensor, states: list[Tensor], parameters: list[Tensor], *settings: int
) -> list[Tensor]:
    has_biases, layer_count, *layout = settings
    state, dropout, is_training = states if cell == "lstm" else states[0], 0.0, False
    results = getattr(torch, cell)(
        x, state, parameters, has_biases, layer_count, dropout, is_training, *layout
    )
    return [each.contiguous() for each in results]


@recurrent_layers.register_fake
def _results_like(_cell: str, x: Tensor, states: list[Tensor], *rest: Any) -> list[Tensor]:
    *_, is_bidirectional, _batch_first = rest
    width = states[0].shape[2] * (1 + is_bidirectional)
    return [x.new_empty(*x.shape[:2], width), *(each.new_empty(each.shape) for each in states)]


def _keep_arguments(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.cell, x, states, parameters, *ctx.settings = inputs
    ctx.state_count = len(states)
    ctx.save_for_backward(x, *states, *parameters)


def _gradients(ctx: Any, of_results: list[Tensor]) -> tuple[Any, ...]:
    """Runs the layers again. `measure` ranks the layers before them by these."""
    tensors = [each.detach().requires_grad_() for each in ctx.saved_tensors]
    split = 1 + ctx.state_count
    with torch.enable_grad():
        results = _by_pytorch(
            ctx.cell, tensors[0], tensors[1:split], tensors[split:], *ctx.settings
        )
    found = list(torch.autograd.grad(results, tensors, of_results))
    return None, found[0], found[1:split], found[split:], *(None for _ in ctx.settings)


recurrent_layers.register_autograd(_gradients, setup_context=_keep_arguments)


class OwnRecurrentOperator(TorchFunctionMode):
    """Within it, PyTorch's recurrent layers call `recurrent_layers` where they can."""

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
        if parameters[1].shape[1] > MAX_UNITS or states[0].shape[2] != states[-1].shape[2]:
            return function(*args)  # it is too wide for the kernel, or has projections
        settings = has_biases, layers, *layout
        return tuple(recurrent_layers(_CELLS[function], x, states, list(parameters), *settings))
