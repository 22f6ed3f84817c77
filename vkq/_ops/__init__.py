"""The operators in torch.ops.vkq, and what others' operators lack for export."""

from vkq._ops import codebook, packed_rows, ranges, rowwise, tracing

__all__ = ["codebook", "packed_rows", "ranges", "rowwise", "tracing"]
