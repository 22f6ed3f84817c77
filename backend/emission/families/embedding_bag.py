"""Reduces bags of rows, a quad of one bag to a thread. See embedding_bag.comp."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import optional_tensor
from vkq.backend.emission.embedding_tables import BAD_INDEX, table_parts
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import Size, at_most, ceil_div, maximum, upper_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.lookup import Bags, Tail
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class BagProblem:
    # A pass adds some members of each bag, from one part of the table: its threads and arguments.
    passes: list[tuple[Size, Arguments]]
    elements_read: Size


@prepares(Bags)
def _prepare(emitter: Emitter, bags: Bags, result: Value) -> Iterator[BagProblem]:
    quads = result.shape[0] * ceil_div(bags.table.columns, 4)
    longest_bag = bags.indices.shape[-1]
    first_members = range(0, max(upper_bound(longest_bag), 1), MAX_LOOP)
    parts = list(table_parts(emitter, bags.table, {}))
    has_one_pass = len(first_members) == len(parts) == 1
    shared: Arguments = {
        "MODE": bags.mode,
        "target": result,
        "taken": empty([1 if has_one_pass else quads], torch.int32),  # members so far, for a mean
        "quad_count": quads,
        "index_count": bags.indices.count,
        "offset_count": result.shape[0] if bags.tail is Tail.TAKEN else bags.offsets.count,
        "counts_tail": bags.tail is Tail.COUNTED,
        "mapping_count": bags.mapping.count if bags.mapping else 0,
        "padding_index": bags.padding_index,
        "index_fault": emitter.fault(BAD_INDEX),
        "offset_fault": emitter.fault("the offsets decrease, or lie outside the indices"),
        **optional_tensor(emitter, "indices", bags.indices),
        **optional_tensor(emitter, "offsets", bags.offsets),
        **optional_tensor(emitter, "weights", bags.weights),
        **optional_tensor(emitter, "mapping", bags.mapping),
    }
    passes: list[tuple[Size, Arguments]] = []
    for first, part in itertools.product(first_members, parts):
        progress: Arguments = {
            "first_member": first,
            "member_limit": first + MAX_LOOP,
            "continues": bool(passes),
            "finishes": at_most(longest_bag, first + MAX_LOOP) if part is parts[-1] else 0,
        }
        is_needed = at_most(first, maximum(longest_bag - 1, 0))
        passes.append((quads * is_needed, shared | part | progress))
    yield BagProblem(passes, bags.indices.count * bags.table.columns)


@candidate_for(Bags)
class BagKernel(KernelFamily[BagProblem, int]):
    def configurations(self, problem: BagProblem, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: BagProblem, workgroup: int) -> Iterator[Dispatch]:
        cost = problem.elements_read // len(problem.passes)
        for threads, given in problem.passes:
            yield launch("embedding_bag", given, threads=threads, workgroup=workgroup, cost=cost)
