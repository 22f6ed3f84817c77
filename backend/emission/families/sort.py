"""A merge sort, an element to a thread and a dispatch to each pass. See sort.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import UNUSED, pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import with_offset
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import power_of_two_at_least, upper_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.layouts import in_words
from vkq.backend.operations.sorting import Sort
from vkq.backend.target.tuning import Tuning

_ONE_PASS = 256  # up to this length, comparing all pairs costs less than a second dispatch
_FIRST_SPAN = 32
_RUNS_MERGED = 4


@dataclass(frozen=True)
class KeyRows:
    views: dict[str, Value]  # the keys and the target, both dense


@prepares(Sort)
def _prepare(emitter: Emitter, sort: Sort, result: Value) -> Iterator[KeyRows]:
    yield KeyRows({"keys": in_words(emitter, sort.keys), "target": result})


@candidate_for(Sort)
class MergeSort(KernelFamily[KeyRows, int]):
    def configurations(self, problem: KeyRows, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: KeyRows, workgroup: int) -> Iterator[Dispatch]:
        for piece in pieces(problem.views, [0]):
            keys = piece["keys"]
            spans = _spans(upper_bound(keys.shape[1]))
            scratch = [empty(keys.shape, torch.int32) for _ in range(2)]  # they take turns
            order, run = UNUSED, 1
            for i, span in enumerate(spans):
                target = piece["target"] if span == spans[-1] else scratch[i % 2]
                arguments: Arguments = {
                    **with_offset("keys", keys),
                    **with_offset("target", target),
                    "IS_FIRST_PASS": run == 1,
                    "order": order,
                    "row_length": divisor(keys.shape[1]),
                    "count": keys.count,
                    "run": run,
                    "span": span,
                    "kept": target.shape[1],
                }
                cost = keys.count * (span // run) * run.bit_length()
                yield launch("sort", arguments, threads=keys.count, workgroup=workgroup, cost=cost)
                order, run = target, span


def _spans(length: int) -> list[int]:
    """How long the sorted runs are after each pass."""
    spans = [power_of_two_at_least(length) if length <= _ONE_PASS else _FIRST_SPAN]
    while spans[-1] < length:
        spans.append(spans[-1] * _RUNS_MERGED)
    return spans
