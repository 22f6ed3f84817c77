"""The operators in torch.ops.vkq, and what others' operators lack for export."""

from vkq._ops import (
    codebook,
    experts,
    half_range,
    packed_rows,
    ranges,
    recurrence,
    recurrent_layers,
    rowwise,
    state,
    suppression,
    tracing,
)

__all__ = [
    "codebook",
    "experts",
    "half_range",
    "packed_rows",
    "ranges",
    "recurrence",
    "recurrent_layers",
    "rowwise",
    "state",
    "suppression",
    "tracing",
]
