"""The scan of a state-space or linear-attention layer."""

from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value

MAX_STATE_WIDTH = 1024  # a team of 64 threads then keeps four quads each


@dataclass(frozen=True)
class Recurrence(Operation):
    """As vkq/_ops/recurrence.py defines it. The results are the tokens' and the new state."""

    queries: Value  # [batch, tokens, heads, width], as the keys
    keys: Value
    values: Value  # [batch, tokens, heads, channels], as the gains
    gains: Value
    decays: Value  # logarithms in that shape or in the keys', or else rates in the state's
    state: Value  # [batch, heads, channels, width]
    has_rates: bool
    corrects: bool
    decays_along_width: bool
