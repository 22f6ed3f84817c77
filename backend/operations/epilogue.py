"""Operations that can finish each value with an elementwise formula. See epilogue.glsl."""

from dataclasses import dataclass, field

import torch

from vkq.backend.codegen.binding import UNUSED, bind, has_aligned_rows, is_multiple
from vkq.backend.codegen.dispatch import Argument
from vkq.backend.codegen.linker import link
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.terms import Computed, Term, loads
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand


@dataclass(frozen=True)
class Finished(Operation):
    """Its result is a [rows, columns] view. The epilogue may load one operand of that shape."""

    epilogue: Term = field(default=Computed(), kw_only=True)

    def operand(self, target: Value) -> Value:
        return next(iter(loads(self.epilogue)), expand(UNUSED.view([], []), target.shape))


@dataclass(frozen=True, eq=False)
class ColumnAffine:
    """A constant factor and bias for each column, which cost a kernel nothing."""

    factors: torch.Tensor = field(default_factory=lambda: torch.ones((), dtype=torch.float64))
    biases: torch.Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))


IDENTITY = ColumnAffine()


@dataclass(frozen=True)
class Weighted(Finished):
    affine: ColumnAffine = field(default=IDENTITY, kw_only=True)


def view_arguments(name: str, view: Value) -> dict[str, Argument]:
    """Binds a view, with its first three strides and its offset."""
    bound = bind(view)
    strides: list[Size] = [*view.strides, 0, 0][:3]
    return {name: bound.region, f"{name}_view": [*strides, bound.offset]}


def epilogue_arguments(
    kernel: str, epilogue: Term, target: Value, operand: Value
) -> tuple[Kernel, dict[str, Argument]]:
    """Both views are [batch, rows, columns]."""
    program = link(kernel, epilogue, [Computed(), *loads(epilogue)])
    return program.kernel, {
        **view_arguments("target", target),
        **view_arguments("operand", operand),
        "TARGET_FORMAT": target.format,
        "OPERAND_FORMAT": operand.format,
        "TARGET_IN_QUADS": has_aligned_rows(target) and is_multiple(target.shape[-1], 4),
        "OPERAND_IN_QUADS": has_aligned_rows(operand) or not loads(epilogue),
        "literals": program.literals,
        "column_count": target.shape[-1],
    }
