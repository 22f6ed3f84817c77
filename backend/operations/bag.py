"""Reduces bags of rows of a row-wise quantized table."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import torch

from vkq.backend.codegen.binding import UNUSED
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import at_most, ceil_div, maximum, upper
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.lookup import BAD_INDEX, Table, table_windows
from vkq.backend.operations.pointwise import in_order
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning

MODES = ("sum", "mean", "max")


@dataclass(frozen=True)
class Bags(Operation):
    table: Table
    indices: Value
    offsets: Value
    weights: Value | None
    mapping: Value | None  # from an index to a row, or to -1 for a pruned one
    mode: str
    padding_index: int  # or -1

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        threads = results[0].shape[0] * ceil_div(self.table.columns, 4)
        longest = self.indices.shape[-1]
        starts = range(0, max(upper(longest), 1), MAX_LOOP)
        windows = list(table_windows(plan, self.table, {}))
        passes = list(product(starts, windows))
        shared: dict[str, Argument] = {
            "MODE": MODES.index(self.mode),
            "target": results[0],
            "taken": empty([threads if len(passes) > 1 else 1], torch.int32),
            "quad_count": threads,
            "index_count": self.indices.count,
            "offset_count": self.offsets.count,
            "mapping_count": self.mapping.count if self.mapping else 0,
            "padding_index": self.padding_index,
            "index_fault": plan.fault(BAD_INDEX),
            "offset_fault": plan.fault("the offsets decrease, or lie outside the indices"),
        }
        for name in ("indices", "offsets", "weights", "mapping"):
            given = getattr(self, name)
            shared[name] = value = in_order(plan, given or UNUSED)
            shared[f"{name.upper()}_FORMAT"] = value.format if given else 0

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            for i, (first, window) in enumerate(passes):
                progress: dict[str, Argument] = {
                    "first_member": first,
                    "member_limit": first + MAX_LOOP,
                    "continues": i > 0,
                    "finishes": at_most(longest, first + MAX_LOOP) * int(window is windows[-1]),
                }
                yield launch(
                    "embedding_bag",
                    shared | window | progress,
                    threads=threads * at_most(first, maximum(longest - 1, 0)),
                    workgroup=tuning.workgroup,
                    cost=self.indices.count * self.table.columns // len(passes),
                )

        plan.tuned(dispatches)
