"""Normalizes and quantizes rows, a row to a team. See normalize.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import bind, pieces, unused_view
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.linker import link
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.emission.arguments import NO_FORMAT, optional_tensor, rule_arguments
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.sizes import power_of_two_at_most, upper_bound
from vkq.backend.ir.terms import loads, map_loads
from vkq.backend.ir.values import Value
from vkq.backend.operations.choose import Formula, Rule
from vkq.backend.operations.layouts import in_quads
from vkq.backend.operations.normalize import Normalize, RowQuantization
from vkq.backend.target.tuning import Tuning

_NO_QUANTIZATION = RowQuantization(Rule(Formula.PARTIAL), zero_before_rounding=False)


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
    # A binding that the kernel could write takes no constant, so an unused one repeats a result.
    views = {"first": first, "second": second, "floats": results[0]}
    if normalize.quantization:
        views |= {"codes": results[-2], "row_scales": results[-1]}
    else:
        views |= {"codes": results[0], "row_scales": results[0]}
    linked = link("normalize", term, loads(term))
    quantization = normalize.quantization or _NO_QUANTIZATION
    arguments: Arguments = {
        **rule_arguments(quantization.rule),
        **optional_tensor(emitter, "weight", normalize.weight),
        **optional_tensor(emitter, "bias", normalize.bias),
        "NORM": normalize.norm,
        "FIRST_FORMAT": first.format,
        "SECOND_FORMAT": second.format if others else NO_FORMAT,
        "WRITES_FLOATS": normalize.writes_floats,
        "ZERO_BEFORE_ROUNDING": quantization.zero_before_rounding,
        "literals": linked.literals,
        "columns": results[0].shape[1],
        "norm_eps": normalize.eps,
    }
    yield Rows(linked.kernel, views, arguments)


@candidate_for(Normalize)
class NormalizeKernel(KernelFamily[Rows, int]):
    def configurations(self, problem: Rows, tuning: Tuning) -> list[int]:
        return [tuning.row_team]

    def emit(self, problem: Rows, workgroup: int) -> Iterator[Dispatch]:
        columns = problem.views["floats"].shape[1]
        # Short rows take smaller teams, several to a workgroup.
        team = min(workgroup, power_of_two_at_most(upper_bound(columns) // 4))
        for piece in pieces(problem.views, [0]):
            rows = piece["first"].shape[0]
            arguments = problem.arguments | {"TEAM": team, "row_count": rows}
            for name, view in piece.items():
                bound = bind(view)
                arguments |= {name: bound.region, f"{name}_rows": [bound.offset, view.strides[0]]}
            yield launch(
                problem.kernel,
                arguments,
                threads=rows * team,
                workgroup=workgroup,
                cost=rows * columns * 3,
            )
