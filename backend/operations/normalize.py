"""Norms, softmax and dynamic quantization of rows, alone or together. See normalize.comp."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.codegen.binding import UNUSED, bind, has_aligned_rows, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.linker import link
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.sizes import upper
from vkq.backend.ir.terms import COORDINATES, Term, loads, map_loads
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand
from vkq.backend.operations.choose import Formula, Rule
from vkq.backend.operations.pointwise import (
    Elementwise,
    can_fault,
    in_order,
    in_quads,
    is_small_enough,
)
from vkq.backend.target.tuning import Tuning

# One team walks a whole row. Longer rows are left to the reductions, which take several passes.
MAX_COLUMNS = 1 << 16


class Norm(IntEnum):
    NONE = 0
    RMS = 1
    LAYER = 2
    SOFTMAX = 3
    LOG_SOFTMAX = 4


@dataclass(frozen=True)
class Normalize(Elementwise):
    """Of [rows, columns]. The results are floats, or codes and [rows, 2] parameters, or all."""

    norm: Norm
    eps: float = 0.0
    weight: Value | None = None
    bias: Value | None = None
    rule: Rule | None = None
    zero_before_rounding: bool = False

    def accepts(self, term: Term) -> bool:
        readable = all(has_aligned_rows(v) and v.storage is not COORDINATES for v in loads(term))
        return readable and is_small_enough(term, 2) and not can_fault(term) and bool(loads(term))

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        term = map_loads(self.term, lambda value: in_quads(plan, value))
        program = link("normalize", term, loads(term))
        names = ["floats"] * (len(results) != 2) + ["codes", "row_scales"] * (self.rule is not None)
        views = dict.fromkeys(
            ["first", "second", "floats", "codes", "row_scales"],
            expand(UNUSED.view([], []), results[0].shape),
        )
        views |= zip(["first", "second"], loads(term), strict=False)
        views |= zip(names, results, strict=True)
        columns = results[0].shape[1]
        shared: dict[str, Argument] = {
            **(self.rule or Rule(Formula.PARTIAL)).arguments(),
            "NORM": self.norm,
            "FIRST_FORMAT": views["first"].format,
            "SECOND_FORMAT": views["second"].format,
            "WRITES_FLOATS": "floats" in names,
            "ZERO_BEFORE_ROUNDING": self.zero_before_rounding,
            "literals": program.literals,
            "columns": columns,
            "norm_eps": float(self.eps),
        }
        for name, given in [("weight", self.weight), ("bias", self.bias)]:
            shared[name] = value = in_order(plan, given or UNUSED)
            shared[f"{name.upper()}_FORMAT"] = value.format if given else 0
        # A slot that the kernel could write takes no constant, even unused.
        aliases = {
            name: names[0] for name in ("floats", "codes", "row_scales") if name not in names
        }

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            team = min(tuning.row_team, 1 << max(upper(columns) // 4, 1).bit_length() - 1)
            for piece in pieces(list(views.values()), [0]):
                part = dict(zip(views, piece, strict=True))
                rows = piece[0].shape[0]
                arguments = shared | {"TEAM": team, "row_count": rows}
                for name in part:
                    view = part[aliases.get(name, name)]
                    arguments |= {
                        name: bind(view).region,
                        f"{name}_rows": [bind(view).offset, view.strides[0]],
                    }
                yield launch(
                    program.kernel,
                    arguments,
                    threads=rows * team,
                    workgroup=tuning.row_team,
                    cost=rows * columns * 3,
                )

        plan.tuned(dispatches)
