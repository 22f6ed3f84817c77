"""Arguments for rows.glsl, which writes a row as floats, as codes, or both."""

from collections.abc import Sequence

from vkq.backend.codegen.binding import bind
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.emission.arguments import rule_arguments
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import power_of_two_at_most, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.operations.choose import Formula, Rule
from vkq.backend.operations.normalize import RowQuantization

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


def team_for(views: dict[str, Value], workgroup: int) -> int:
    """Short rows take smaller teams, several to a workgroup."""
    return min(workgroup, power_of_two_at_most(upper_bound(views["floats"].shape[1]) // 4))


def bound_rows(views: dict[str, Value], team: int) -> Arguments:
    arguments: Arguments = {"TEAM": team, "row_count": views["floats"].shape[0]}
    for name, view in views.items():
        bound = bind(view)
        arguments |= {name: bound.region, f"{name}_rows": [bound.offset, view.strides[0]]}
    return arguments
