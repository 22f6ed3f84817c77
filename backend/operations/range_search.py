"""Searches each row for the range that quantizes it with the least error."""

from dataclasses import dataclass

import numpy as np

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value


def kept_bins(bins: int, ratio: float) -> int:
    """The range never shrinks below this many bins. The rounding is PyTorch's."""
    return int(bins * (1 - float(np.float32(ratio))))


@dataclass(frozen=True)
class RangeSearch(Operation):
    """The results are each row's highest and lowest value after clipping."""

    rows: Value
    bins: int
    ratio: float
    bits: int
