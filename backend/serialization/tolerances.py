"""How far a choice's result may lie from the plain one's, before the tuner drops the choice."""

from typing import Any

from vkq.backend.codegen.plan import Step
from vkq.backend.ir.formats import FLOAT32, HALF, Format, Kind
from vkq.backend.target.features import Feature, MatrixType

# As shares of the result's largest element. Choices add up in different orders, and then round.
_REORDERED = 2e-4
_HALF = 1e-2
_BFLOAT = 2e-2

_COMPARISONS = {
    FLOAT32: ("Float32", _REORDERED),
    HALF: ("Float16", _HALF),
    Format(Kind.FLOAT, 16): ("Float16", _HALF),
    Format(Kind.BFLOAT, 16): ("BFloat16", _BFLOAT),
    # In steps: a value next to a tie may fall either way. That goes for float8's codes too.
    Format(Kind.SIGNED, 8): ("Int8", 1),
    Format(Kind.UNSIGNED, 8): ("UInt8", 1),
    Format(Kind.E4M3, 8): ("UInt8", 1),
    Format(Kind.E5M2, 8): ("UInt8", 1),
}


def comparison_of(step: Step, stored: Format) -> dict[str, Any]:
    """The fields of a Result in plan.fbs."""
    elements, tolerance = _COMPARISONS.get(stored, ("Bytes", 0))
    if stored == FLOAT32 and _may_multiply_in_half(step):
        tolerance = _HALF
    return {"elements": elements, "tolerance": tolerance}


def _may_multiply_in_half(step: Step) -> bool:
    return any(
        Feature.FLOAT16 in guard.features
        or (guard.matrix is not None and guard.matrix.operands == MatrixType.FLOAT16)
        for guard in (choice.guard for choice in step.choices)
    )
