"""Sums, products and extremes along one axis, and running sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import bind, has_aligned_rows, is_multiple, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import at_most, ceil_div, maximum, upper
from vkq.backend.ir.values import Value, empty, windows
from vkq.backend.ir.views import move, unsqueeze
from vkq.backend.operations.epilogue import Finished, epilogue_arguments, view_arguments
from vkq.backend.operations.pointwise import in_order
from vkq.backend.target.limits import MAX_LOOP
from vkq.backend.target.tuning import Tuning

FUNCTIONS = ("sum", "product", "maximum", "minimum")
_OVERFLOW = "an integer result does not fit in the device's int32"


@dataclass(frozen=True)
class Reduce(Finished):
    source: Value  # [rows, columns, length]
    function: str
    scaling: tuple[float, float] | None = None  # if the source holds codes

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        fault = plan.fault(_OVERFLOW)

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            current, longest = self, tuning.team * tuning.team_quads * 4
            while upper(length := current.source.shape[2]) > longest:
                integers = current.source.format.is_integer and not current.scaling
                shape = [maximum(ceil_div(length, longest), 1), *results[0].shape]
                partials = empty(shape, torch.int32 if integers else torch.float32)
                first = Reduce(current.source, self.function, current.scaling)
                yield from first._pass(tuning, partials, longest, fault)
                current = Reduce(move(partials, 0, 2), self.function, epilogue=self.epilogue)
            yield from current._pass(tuning, unsqueeze(results[0], 0), longest, fault)

        plan.tuned(dispatches)

    def _pass(self, tuning: Tuning, target: Value, longest: int, fault: int) -> Iterator[Dispatch]:
        """The target is [segments, rows, columns]."""
        length = self.source.shape[2]
        operand = unsqueeze(self.operand(target.view(target.shape[1:], target.strides[1:])), 0)
        team = min(tuning.team, 1 << max(upper(length) // 4, 1).bit_length() - 1)
        scale, zero = self.scaling or (1, 0)
        for source, some, extra in pieces([move(self.source, 2, 0), target, operand], [1, 2]):
            segments, rows, columns = some.shape
            teams = segments * rows * ceil_div(columns, 4)
            kernel, finishing = epilogue_arguments("reduce", self.epilogue, some, extra)
            own: dict[str, Argument] = {
                "TEAM": team,
                "FUNCTION": FUNCTIONS.index(self.function),
                "SOURCE_FORMAT": source.format,
                "SOURCE_IN_QUADS": has_aligned_rows(source) and is_multiple(columns, 4),
                "DEQUANTIZES": self.scaling is not None,
                "team_count": teams,
                "length": length,
                "segment_length": longest,
                "tiles": [*divisor(ceil_div(columns, 4)), *divisor(rows)],
                "source_scale": float(scale),
                "source_zero": float(zero),
                "fault": fault,
            }
            yield launch(
                kernel,
                finishing | view_arguments("source", source) | own,
                threads=teams * team,
                workgroup=tuning.workgroup,
                cost=source.count,
            )


@dataclass(frozen=True)
class Cumsum(Operation):
    source: Value  # [outer, length, inner]

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        _, length, inner = self.source.shape
        parts = list(pieces([in_order(plan, self.source), results[0]], [0]))
        fault = plan.fault(_OVERFLOW)

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            for source, target in parts:
                lines = source.shape[0] * inner
                for first, count in windows(length, MAX_LOOP):
                    arguments: dict[str, Argument] = {
                        "SOURCE_FORMAT": source.format,
                        "inner": divisor(inner),
                        "line_count": lines,
                        "length": length,
                        "first": first,
                        "end": count + first,
                        "fault": fault,
                    }
                    for name, bound in [("source", bind(source)), ("target", bind(target))]:
                        arguments |= {name: bound.region, f"{name}_offset": bound.offset}
                    threads = lines * at_most(1, count)
                    yield launch(
                        "cumsum",
                        arguments,
                        threads=threads,
                        workgroup=tuning.workgroup,
                        cost=lines * count,
                    )

        plan.tuned(dispatches)
