"""Normalizes and quantizes rows, a row to a team. See normalize.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import pieces, unused_view
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.linker import link
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.emission.arguments import NO_FORMAT, optional_tensor
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.emission.row_results import RowTeams, bound_rows, row_results
from vkq.backend.ir.sizes import ceil_div, upper_bound
from vkq.backend.ir.terms import loads, map_loads
from vkq.backend.ir.values import Value
from vkq.backend.operations.layouts import in_quads
from vkq.backend.operations.normalize import Normalize
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class Rows:
    kernel: Kernel
    views: dict[str, Value]  # by binding; each has the rows as its first dimension
    arguments: Arguments


@prepares(Normalize)
def _prepare(emitter: Emitter, normalize: Normalize, *results: Value) -> Iterator[Rows]:
    term = map_loads(normalize.term, lambda value: in_quads(emitter, value))
    first, *others = loads(term)
    second = others[0] if others else unused_view(first.shape)
    views, arguments = row_results(results, normalize.quantization, normalize.writes_floats)
    linked = link("normalize", term, loads(term))
    arguments |= {
        **optional_tensor(emitter, "weight", normalize.weight),
        **optional_tensor(emitter, "bias", normalize.bias),
        "NORM": normalize.norm,
        "FIRST_FORMAT": first.format,
        "SECOND_FORMAT": second.format if others else NO_FORMAT,
        "literals": linked.literals,
        "norm_eps": normalize.eps,
    }
    yield Rows(linked.kernel, views | {"first": first, "second": second}, arguments)


@candidate_for(Normalize)
class NormalizeKernel(KernelFamily[Rows, RowTeams]):
    def configurations(self, problem: Rows, tuning: Tuning) -> list[RowTeams]:
        rows, columns = problem.views["floats"].shape
        thread_quads = tuning.row_quads
        if tuning.busy_threads:  # few rows are shared out more finely, to keep the device busy
            even_share = upper_bound(ceil_div(rows * columns, 4 * tuning.busy_threads))
            thread_quads = min(max(even_share, 1), thread_quads)
        return [RowTeams.of(tuning, columns, thread_quads)]

    def emit(self, problem: Rows, teams: RowTeams) -> Iterator[Dispatch]:
        columns = problem.views["floats"].shape[1]
        for piece in pieces(problem.views, [0]):
            rows = piece["first"].shape[0]
            yield launch(
                problem.kernel,
                problem.arguments | bound_rows(piece, teams),
                threads=rows * teams.team,
                workgroup=teams.workgroup,
                cost=rows * columns * 3,
            )
