"""The operators in torch.ops.vkq, and what others' operators lack for export."""

from vkq._ops import codebook, experts, packed_rows, ranges, recurrence, rowwise, state, tracing

__all__ = [
    "codebook",
    "experts",
    "packed_rows",
    "ranges",
    "recurrence",
    "rowwise",
    "state",
    "tracing",
]
