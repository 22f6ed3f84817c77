"""LSTM, GRU and plain RNN. Each layer is a product of all its steps' inputs, and then a scan."""

from collections.abc import Sequence
from functools import partial

import torch

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.products import linear
from vkq.backend.frontend.lowerings.shapes import concatenate
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import at_most, upper_bound
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.ir.views import permute, select
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.recurrent_layer import MAX_UNITS, Cell, Direction, RecurrentLayer


@lowers("vkq.recurrent_layers")
def recurrent_layers(
    graph: Graph,
    cell: str,
    x: Value,
    states: Sequence[Value],
    parameters: Sequence[Value],
    has_biases: bool,
    layer_count: int,
    is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, ...]:
    """Returns the last layer's outputs, and then each of the states after the last step."""
    directions, each_has = 1 + is_bidirectional, 4 if has_biases else 2
    units = parameters[1].shape[1]
    if len(parameters) != layer_count * directions * each_has:
        raise Unsupported("an LSTM with projections has no kernel")
    if not isinstance(units, int) or not 0 < units <= MAX_UNITS:
        raise Unsupported(f"a recurrent layer has a static width of up to {MAX_UNITS}")
    length, batch = x.shape[1::-1] if batch_first else x.shape[:2]
    graph.require(at_most(1, length), "a sequence needs at least one step")
    first_states = [
        broadcast_to(graph, s, [layer_count * directions, batch, units]) for s in states
    ]

    def time_first(value: Value) -> Value:
        return permute(value, [1, 0, *range(2, value.rank)]) if batch_first else value

    def direction(index: int, source: Value) -> Direction:
        input_weight, weight, *biases = parameters[index * each_has : (index + 1) * each_has]
        no_bias = constant(torch.zeros(upper_bound(weight.shape[0])))
        inputs = time_first(linear(graph, source, input_weight, biases[0] if biases else None))
        hidden, memory = (select(first_states[which], 0, index) for which in (0, -1))
        return Direction(inputs, weight, biases[1] if biases else no_bias, hidden, memory)

    last_states = []
    for layer in range(layer_count):
        own = tuple(direction(layer * directions + each, x) for each in range(directions))
        outputs = empty([*x.shape[:2], directions, units], x.dtype, stored=FLOAT32)
        by_time, last = graph.compute_all(
            RecurrentLayer(Cell[cell.upper()], own),
            time_first(outputs),
            empty([directions, 2, batch, units], x.dtype, stored=FLOAT32),
        )
        x = reshape(graph, time_first(by_time), [*x.shape[:2], directions * units])
        last_states.append(last)

    graph.traced_shape = None  # it is that of the outputs
    by_state = ([select(each, 1, which) for each in last_states] for which in range(len(states)))
    return x, *(concatenate(graph, parts, 0) for parts in by_state)


def _as_pytorch_has_it(
    cell: str,
    graph: Graph,
    x: Value,
    states: Value | Sequence[Value],
    parameters: Sequence[Value],
    has_biases: bool,
    layer_count: int,
    dropout: float,
    is_training: bool,
    *layout: bool,
) -> tuple[Value, ...]:
    if dropout and is_training:
        raise Unsupported("it drops values at random")
    listed = [states] if isinstance(states, Value) else states
    return recurrent_layers(graph, cell, x, listed, parameters, has_biases, layer_count, *layout)


for _cell in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    lowers(f"aten.{_cell}.input", keep_whole=True)(partial(_as_pytorch_has_it, _cell))
