"""LSTM, GRU and plain RNN as one operator whose sequences may have a dynamic length.

PyTorch finds the shapes of its own operators by running every step, which fixes that length.
"""

import torch
from torch import Tensor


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
    state = states if cell == "lstm" else states[0]
    settings = has_biases, layer_count, 0.0, False, is_bidirectional, batch_first
    return [each.contiguous() for each in getattr(torch, cell)(x, state, parameters, *settings)]


@recurrent_layers.register_fake
def _results_like(
    cell: str,
    x: Tensor,
    states: list[Tensor],
    parameters: list[Tensor],
    has_biases: bool,
    layer_count: int,
    is_bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    width = states[0].shape[2] * (1 + is_bidirectional)
    return [x.new_empty(*x.shape[:2], width), *(each.new_empty(each.shape) for each in states)]
