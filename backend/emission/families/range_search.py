"""Searches for each row's best range, a row to a thread. See optimize_range.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import bind, pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import ceil_div, upper_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.range_search import RangeSearch, kept_bins
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning

_SEARCH_WORDS = 12  # the size of Search in the kernel


@dataclass(frozen=True)
class SearchProblem:
    operation: RangeSearch
    views: dict[str, Value]  # the source, the highs and the lows
    searches: Value  # each row's progress, from one dispatch to the next


@prepares(RangeSearch)
def _prepare(
    emitter: Emitter, search: RangeSearch, highs: Value, lows: Value
) -> Iterator[SearchProblem]:
    views = {"source": in_order(emitter, search.rows), "highs": highs, "lows": lows}
    yield SearchProblem(search, views, empty([search.rows.shape[0], _SEARCH_WORDS], torch.int32))


@candidate_for(RangeSearch)
class RangeSearchKernel(KernelFamily[SearchProblem, int]):
    def configurations(self, problem: SearchProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: SearchProblem, workgroup: int) -> Iterator[Dispatch]:
        search = problem.operation
        columns, kept = search.rows.shape[1], kept_bins(search.bins, search.ratio)
        # Rounding can shorten a move by a third, or else to nothing, which ends the search.
        visits = (2 * (search.bins - kept) + 8) * upper_bound(ceil_div(columns, 4))
        budget = min(visits, MAX_LOOP // 2)  # quads that a thread visits in one dispatch
        for piece in pieces(problem.views, [0]):
            rows, highs = piece["source"].shape[0], bind(piece["highs"])
            for visited in range(0, visits, max(budget, 1)):
                arguments: Arguments = {
                    **with_offset("source", piece["source"]),
                    "SOURCE_FORMAT": piece["source"].format,
                    "searches": problem.searches,
                    "searches_offset": piece["highs"].offset,
                    "highs": highs.region,
                    "lows": bind(piece["lows"]).region,
                    "result_offset": highs.offset,
                    "row_count": rows,
                    "columns": columns,
                    "continues": visited > 0,
                    "budget": budget,
                    "bins": search.bins,
                    "kept_bins": kept,
                    "levels": 2**search.bits - 1,
                }
                cost = rows * budget * 4
                yield launch(
                    "optimize_range", arguments, threads=rows, workgroup=workgroup, cost=cost
                )
