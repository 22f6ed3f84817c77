"""fp64 values beyond the range of fp32, in which the device holds them.

Such a value is held as the largest fp32, and is called huge: only its sign is known. That is enough
for a mask of finfo(float64).min. Whatever would need its true size fails the call.
"""

import math

import torch

from vkq.backend.frontend.lowerings.formulas import Operand, apply
from vkq.backend.ir.formats import FLOAT32_MAX
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.terms import Term, call, checked
from vkq.backend.ir.values import Value

_MESSAGE = "an fp64 value lies beyond the range of fp32, in which the device holds it"
_STILL_HUGE = 1e36  # so a mask survives its division by a temperature
_LARGEST_TO_SQUARE = 1e15  # so that 1e8 squares add up in fp32
_NEGLIGIBLE = 1e-30  # so 1 / (1 + exp(x)) is 0 for a large x


def saturating(name: str, a: Term | float, b: Term | float) -> Term:
    """Returns the sum, difference, product or quotient. One that overflows is huge."""
    result = call(name, a, b)
    is_exact = call("or", _is_special(a), _is_special(b))
    if name in ("mul", "div"):
        is_exact = call("or", is_exact, call("or", call("eq", a, 0.0), call("eq", b, 0.0)))
    if name == "div":
        vanishes = call("and", _is_huge(b), call("le", call("abs", result), _NEGLIGIBLE))
        is_exact, result = call("or", is_exact, vanishes), call("where", vanishes, 0.0, result)
    has_huge_operand = call("or", _is_huge(a), _is_huge(b))
    least_huge = call("where", has_huge_operand, _STILL_HUGE, math.inf)
    stays_huge = call("le", least_huge, call("abs", result))
    is_known = call("or", call("or", is_exact, stays_huge), call("xor", has_huge_operand, 1))
    saturated = call("where", stays_huge, call("mul", call("sign", result), FLOAT32_MAX), result)
    return checked(call("where", is_exact, result, saturated), is_known, _MESSAGE)


def refusing_huge(graph: Graph, x: Value) -> Value:
    """Returns the same values, and fails the call if one is huge."""

    def build(term: Term) -> Term:
        message = f"{graph.origin.name}: {_MESSAGE}"
        return checked(term, call("xor", _is_huge(term), 1), message)

    return apply(graph, build, x, compute=torch.float64, result=torch.float64)


def refusing_large(graph: Graph, x: Value) -> Value:
    """Returns the same values, and fails the call if their squares might overflow."""

    def build(term: Term) -> Term:
        fits = call("or", _is_special(term), call("le", call("abs", term), _LARGEST_TO_SQUARE))
        return checked(term, fits, f"{graph.origin.name}: the square of {_MESSAGE}")

    return apply(graph, build, x, compute=torch.float64, result=torch.float64)


def finite_magnitudes(graph: Graph, x: Value) -> Value:
    """Returns |x|, with 0 for each infinity or NaN."""

    def build(term: Term) -> Term:
        return call("where", _is_special(term), 0.0, call("abs", term))

    return apply(graph, build, x, compute=torch.float32, result=torch.float32)


def refusing_overflow(graph: Graph, x: Value, bound: Operand) -> Value:
    """Returns the same sums, and fails the call if one is not finite and may have overflowed.

    Where the `bound` of their finite terms fits in fp32, only a true infinity or NaN can do that.
    """

    def build(term: Term, largest: Term) -> Term:
        is_true = call("or", call("xor", _is_special(term), 1), call("lt", largest, FLOAT32_MAX))
        return checked(term, is_true, f"{graph.origin.name}: {_MESSAGE}")

    return apply(graph, build, x, bound, compute=torch.float64, result=torch.float64)


def overflow_as_huge(graph: Graph, x: Value, source: Value | None) -> Value:
    """Returns `x` with huge values for its infinities, but where `source` is infinite or zero."""

    def build(term: Term, given: Term) -> Term:
        is_exact = call("or", _is_special(given), call("eq", given, 0.0))
        has_overflowed = call("and", call("isinf", term), call("xor", is_exact, 1))
        return call("where", has_overflowed, call("mul", call("sign", term), FLOAT32_MAX), term)

    given = 1.0 if source is None else source
    return apply(graph, build, x, given, compute=torch.float64, result=torch.float64)


def huge_as_infinite(graph: Graph, x: Value) -> Value:
    """Returns what eager's cast to a narrower float starts from."""

    def build(term: Term) -> Term:
        return call("where", _is_huge(term), call("mul", term, math.inf), term)

    return apply(graph, build, x, compute=torch.float64, result=torch.float64)


def _is_huge(term: Term | float) -> Term:
    return call("eq", call("abs", term), FLOAT32_MAX)


def _is_special(term: Term | float) -> Term:
    return call("or", call("isinf", term), call("isnan", term))
