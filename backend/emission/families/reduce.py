"""Reduces one axis, in several passes if it is long. See reduce.comp."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from vkq.backend.codegen.binding import pieces
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import epilogue_arguments, epilogue_operand, with_strides
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.emission.teams import Teams
from vkq.backend.ir.sizes import ceil_div, is_multiple, maximum, power_of_two_at_most, upper_bound
from vkq.backend.ir.terms import Computed
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import has_aligned_rows, move, select, unsqueeze
from vkq.backend.operations.reduce import Reduce, Reduction
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class ReduceProblem:
    operation: Reduce
    result: Value
    overflow_fault: int


def overflow_fault(emitter: Emitter, function: Reduction, of_integers: bool) -> int:
    """Returns the number with which a kernel reports an overflow, or 0 if there can be none."""
    can_overflow = of_integers and function in (Reduction.SUM, Reduction.PRODUCT)
    message = "an integer result does not fit in the device's int32"
    return emitter.fault(message) if can_overflow else 0


@prepares(Reduce)
def _prepare(emitter: Emitter, reduce: Reduce, result: Value) -> Iterator[ReduceProblem]:
    sums_integers = reduce.source.format.is_integer and not reduce.scaling
    yield ReduceProblem(reduce, result, overflow_fault(emitter, reduce.function, sums_integers))


@candidate_for(Reduce)
class ReduceKernel(KernelFamily[ReduceProblem, Teams]):
    def configurations(self, problem: ReduceProblem, tuning: Tuning) -> list[Teams]:
        return [Teams.of(tuning)]

    def emit(self, problem: ReduceProblem, teams: Teams) -> Iterator[Dispatch]:
        reduce, fault = problem.operation, problem.overflow_fault
        while upper_bound(reduce.source.shape[2]) > teams.segment_length:
            segments = maximum(ceil_div(reduce.source.shape[2], teams.segment_length), 1)
            integers = reduce.source.format.is_integer and not reduce.scaling
            dtype = torch.int32 if integers else torch.float32
            partials = empty([segments, *problem.result.shape], dtype)
            yield from _pass(replace(reduce, epilogue=Computed()), partials, teams, fault)
            reduce = replace(reduce, source=move(partials, 0, 2), scaling=None)
        yield from _pass(reduce, unsqueeze(problem.result, 0), teams, fault)


def _pass(reduce: Reduce, target: Value, teams: Teams, fault: int) -> Iterator[Dispatch]:
    """The target is [segments, rows, columns]."""
    length = reduce.source.shape[2]
    team = min(teams.largest_team, power_of_two_at_most(upper_bound(length) // 4))
    scale, zero = reduce.scaling or (1, 0)
    operand = unsqueeze(epilogue_operand(reduce.epilogue, select(target, 0, 0)), 0)
    views = {"source": move(reduce.source, 2, 0), "target": target, "operand": operand}
    for piece in pieces(views, [1, 2]):
        source, (segments, rows, columns) = piece["source"], piece["target"].shape
        team_count = segments * rows * ceil_div(columns, 4)
        kernel, epilogue = epilogue_arguments(
            "reduce", reduce.epilogue, piece["target"], piece["operand"]
        )
        arguments: Arguments = {
            **epilogue,
            **with_strides("source", source),
            "TEAM": team,
            "FUNCTION": reduce.function,
            "SOURCE_FORMAT": source.format,
            "SOURCE_IN_QUADS": has_aligned_rows(source) and is_multiple(columns, 4),
            "DEQUANTIZES": reduce.scaling is not None,
            "team_count": team_count,
            "length": length,
            "segment_length": teams.segment_length,
            "tiles": [*divisor(ceil_div(columns, 4)), *divisor(rows)],
            "source_scale": scale,
            "source_zero": zero,
            "fault": fault,
        }
        threads = team_count * team
        yield launch(
            kernel, arguments, threads=threads, workgroup=teams.workgroup, cost=source.count
        )
