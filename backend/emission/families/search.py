"""A binary search, a key to a thread. See search.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.operations.layouts import in_words
from vkq.backend.operations.sorting import Search
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class SearchProblem:
    views: dict[str, Value]  # the boundaries, the keys and the target, all dense
    counts_equal: bool


@prepares(Search)
def _prepare(emitter: Emitter, search: Search, result: Value) -> Iterator[SearchProblem]:
    boundaries, keys = in_words(emitter, search.boundaries), in_words(emitter, search.keys)
    views = {"boundaries": boundaries, "keys": keys, "target": result}
    yield SearchProblem(views, search.counts_equal)


@candidate_for(Search)
class BinarySearch(KernelFamily[SearchProblem, int]):
    def configurations(self, problem: SearchProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: SearchProblem, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            keys, boundary_count = piece["keys"], piece["boundaries"].shape[1]
            arguments: Arguments = {
                **with_offset("boundaries", piece["boundaries"]),
                **with_offset("keys", keys),
                **with_offset("target", piece["target"]),
                "columns": divisor(keys.shape[1]),
                "count": keys.count,
                "boundary_count": boundary_count,
                "counts_equal": problem.counts_equal,
            }
            cost = keys.count * upper_bound(boundary_count).bit_length()
            yield launch("search", arguments, threads=keys.count, workgroup=workgroup, cost=cost)
