"""Arguments for rows.glsl, which writes a row as floats, as codes, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from vkq.backend.codegen.binding import bind
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.emission.arguments import rule_arguments
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import Size, power_of_two_at_least, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.operations.choose import Formula, Rule
from vkq.backend.operations.normalize import RowQuantization
from vkq.backend.target.tuning import Tuning

_NO_QUANTIZATION = RowQuantization(Rule(Formula.PARTIAL), zero_before_rounding=False)


def row_results(
    results: Sequence[Value], quantization: RowQuantization | None, writes_floats: bool
) -> tuple[dict[str, Value], Arguments]:
    """Takes results as Normalize has them. Gives views by binding, each with the rows first."""
    # A binding that the kernel could write takes no constant, so an unused one repeats a result.
    codes, row_scales = results[-2:] if quantization else (results[0], results[0])
    quantization = quantization or _NO_QUANTIZATION
    return {"floats": results[0], "codes": codes, "row_scales": row_scales}, {
        **rule_arguments(quantization.rule),
        "WRITES_FLOATS": writes_floats,
        "FLOATS_FORMAT": results[0].format if writes_floats else FLOAT32,
        "ZERO_BEFORE_ROUNDING": quantization.zero_before_rounding,
        "columns": results[0].shape[1],
    }


@dataclass(frozen=True)
class RowTeams:
    """How threads share out rows. Short rows take small teams, several to a workgroup."""

    workgroup: int
    team: int
    kept_quads: int  # in each thread's registers; 0 if each pass computes them again

    @staticmethod
    def of(tuning: Tuning, columns: Size, thread_quads: int) -> "RowTeams":
        """Gives each thread at most `thread_quads` quads, unless the team would be too large."""
        quads = ceil(upper_bound(columns) / 4)
        team = min(power_of_two_at_least(ceil(quads / thread_quads)), tuning.largest_row_team)
        own_quads = ceil(quads / team)
        # A row of dynamic length may be far shorter than its bound.
        keeps = isinstance(columns, int) and own_quads <= tuning.kept_quads
        return RowTeams(max(team, tuning.row_workgroup), team, own_quads if keeps else 0)


def bound_rows(views: dict[str, Value], teams: RowTeams) -> Arguments:
    rows = views["floats"].shape[0]
    arguments: Arguments = {"TEAM": teams.team, "KEPT": teams.kept_quads, "row_count": rows}
    for name, view in views.items():
        bound = bind(view)
        arguments |= {name: bound.region, f"{name}_rows": [bound.offset, view.strides[0]]}
    return arguments
