"""The operators in torch.ops.vkq, and what others' operators lack for export."""

from vkq._ops import codebook, ranges, rowwise, tracing

__all__ = ["codebook", "ranges", "rowwise", "tracing"]
