"""The scan of a state-space or linear-attention layer."""

from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order
from vkq.backend.operations.recurrence import MAX_STATE_WIDTH, Recurrence


@lowers("vkq.recurrence")
def recurrence(
    graph: Graph,
    queries: Value,
    keys: Value,
    values: Value,
    gains: Value,
    state: Value,
    log_decays: Value | None,
    rates: Value | None,
    corrects: bool,
    decays_along_width: bool = False,
) -> tuple[Value, ...]:
    (batch, tokens, heads, channels), width = values.shape, state.shape[3]
    if not isinstance(width, int) or not 0 < width <= MAX_STATE_WIDTH:
        raise Unsupported(f"a recurrent state has a static width of up to {MAX_STATE_WIDTH}")
    state = broadcast_to(graph, state, [batch, heads, channels, width])
    decays = rates or log_decays
    assert decays is not None
    keys_shape = [batch, tokens, heads, width]
    logarithms_shape = keys_shape if decays_along_width else values.shape
    operation = Recurrence(
        broadcast_to(graph, queries, keys_shape),
        broadcast_to(graph, keys, keys_shape),
        values,
        broadcast_to(graph, gains, values.shape),
        broadcast_to(graph, decays, state.shape if rates else logarithms_shape),
        state,
        has_rates=rates is not None,
        corrects=corrects,
        decays_along_width=decays_along_width,
    )
    result = empty(values.shape, values.dtype, stored=FLOAT32)
    new_state = empty(state.shape, state.dtype, memory_order(state), FLOAT32)
    return graph.compute_all(operation, result, new_state)
