"""Searches each row for the range that quantizes it with the least error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from vkq.backend.codegen.binding import bind, pieces
from vkq.backend.codegen.dispatch import Dispatch, launch
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import ceil_div, upper
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.pointwise import in_order
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning

_SEARCH_WORDS = 12  # Search in optimize_range.comp


def kept_bins(bins: int, ratio: float) -> int:
    """The range never shrinks below this many bins. The rounding is PyTorch's."""
    return int(bins * (1 - float(np.float32(ratio))))


@dataclass(frozen=True)
class RangeSearch(Operation):
    rows: Value
    bins: int
    ratio: float
    bits: int

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        source = in_order(plan, self.rows)
        count, columns = source.shape
        searches = empty([count, _SEARCH_WORDS], torch.int32)
        kept = kept_bins(self.bins, self.ratio)
        # Rounding can shorten a step by a third, or else to nothing, which ends the search.
        visits = (2 * (self.bins - kept) + 8) * upper(ceil_div(columns, 4))
        budget = min(visits, MAX_LOOP // 2)

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            for rows, highs, lows in pieces([source, *results], [0]):
                for done in range(0, visits, max(budget, 1)):
                    yield launch(
                        "optimize_range",
                        {
                            "SOURCE_FORMAT": source.format,
                            "source": bind(rows).region,
                            "source_offset": bind(rows).offset,
                            "searches": searches,
                            "searches_offset": highs.offset,
                            "highs": bind(highs).region,
                            "lows": bind(lows).region,
                            "result_offset": bind(highs).offset,
                            "row_count": rows.shape[0],
                            "columns": columns,
                            "continues": done > 0,
                            "budget": budget,
                            "bins": float(self.bins),
                            "kept_bins": float(kept),
                            "levels": 2.0**self.bits - 1,
                        },
                        threads=rows.shape[0],
                        workgroup=tuning.workgroup,
                        cost=rows.shape[0] * budget * 4,
                    )

        plan.tuned(dispatches)
