"""Norms, softmax and dynamic quantization of rows, alone or together."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.terms import COORDINATES, Term, loads
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import has_aligned_rows
from vkq.backend.operations.choose import Rule
from vkq.backend.operations.pointwise import Elementwise, can_fault, is_small_enough

# One team walks a whole row. Longer rows are left to the reductions, which take several passes.
MAX_COLUMNS = 1 << 16


class Norm(IntEnum):
    NONE = 0
    RMS = 1
    LAYER = 2
    SOFTMAX = 3
    LOG_SOFTMAX = 4


@dataclass(frozen=True)
class RowQuantization:
    """To 8-bit codes, with a scale and a zero point that are chosen for each row."""

    rule: Rule
    zero_before_rounding: bool


@dataclass(frozen=True)
class Normalize(Elementwise):
    """norm(term) * weight + bias, over each row of [rows, columns].

    The results are the floats if `writes_floats`; then, with a quantization, the codes and a
    [rows, 2] of scales and zero points.
    """

    norm: Norm
    eps: float = 0.0
    weight: Value | None = None
    bias: Value | None = None
    quantization: RowQuantization | None = None
    writes_floats: bool = True

    def accepts(self, term: Term) -> bool:
        readable = all(has_aligned_rows(v) and v.storage is not COORDINATES for v in loads(term))
        return readable and is_small_enough(term, 2) and not can_fault(term) and bool(loads(term))

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        rows, columns = results[0].shape
        yield from ((load.shape, (rows, columns)) for load in loads(self.term))
        shapes: list[Shape] = [(rows, columns)] if self.writes_floats else []
        shapes += [(rows, columns), (rows, 2)] if self.quantization else []
        yield from zip((result.shape for result in results), shapes, strict=True)
