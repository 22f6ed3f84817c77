"""Shortens the formula that turns the result of an int8 layer into codes again."""

import math
from dataclasses import dataclass, replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import (
    Call,
    Computed,
    Literal,
    Term,
    arguments_of,
    call,
    constant_of,
    nodes,
    substitute,
)
from vkq.backend.ir.values import Value
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import is_small_enough
from vkq.backend.operations.window import Window
from vkq.backend.weights.matrix import Matrix, Weight

_ARITHMETIC = ("add", "sub", "mul", "minimum", "maximum")


@dataclass(frozen=True)
class _Codes:
    """clamp(round(source * inverse), low, high) + zero"""

    source: Term
    inverse: float
    low: float
    high: float
    zero: float

    def within(self, low: float, high: float) -> "_Codes":
        """Clamps the rounded value once more."""
        new_low, new_high = (min(max(each, low), high) for each in (self.low, self.high))
        return replace(self, low=new_low, high=new_high)

    def as_term(self) -> Term:
        scaled = call("mul", self.source, self.inverse)
        return call("int_add", call("round_within", scaled, self.low, self.high), int(self.zero))


def shorten_requantization(flow: Dataflow) -> None:
    """Moves a ReLU's bounds into those of the codes, and drops the care for NaN.

        to_code(add(round(mul(maximum(x, 0.0), inverse)), zero), low, high)
        ->    int_add(round_within(mul(x, inverse), max(low - zero, 0), high - zero), zero)

    The codes are the same, since rounding keeps the order of numbers. Codes that are decoded and
    quantized again with the same scale, as around a ReLU6, are only clamped. It holds where x is
    made of codes and finite constants. Runs after elementwise fusion, which builds these epilogues.
    """
    layers: list[tuple[Task, Matmul | Window]] = [*flow.each(Matmul), *flow.each(Window)]
    for task, layer in layers:
        shorter = _shortened(layer.epilogue) if _gives_numbers(layer) else None
        if shorter and is_small_enough(shorter):
            flow.replace(task, replace(layer, epilogue=shorter))


def _gives_numbers(layer: Matmul | Window) -> bool:
    """Returns whether it sums codes with finite scales, and so never gives NaN."""
    weight, scaling = layer.weight, layer.scaling
    if not isinstance(weight, Matrix | Weight) or weight.codes.is_floating_point():
        return False
    if scaling is None or not layer.source.format.is_integer:
        return False
    if isinstance(scaling[0], Value) or isinstance(scaling[1], Value):
        return False
    tables = layer.affine.factors, layer.affine.biases, weight.scales, weight.zeros, weight.codebook
    known = [each for each in tables if each is not None]
    is_finite = all(not each.is_meta and each.isfinite().all() for each in known)
    return is_finite and math.isfinite(scaling[0])


def _shortened(term: Term) -> Term | None:
    """Returns None if it has no quantization to shorten."""
    numbers = _parts_that_are_numbers(term)
    found = {part: codes for part in nodes(term) if (codes := _codes_in(part, numbers))}
    shorter: dict[Term, Term] = {}
    for part, codes in found.items():  # an inner one comes first
        shorter[part] = replace(codes, source=substitute(codes.source, shorter)).as_term()
    return substitute(term, shorter) if shorter else None


def _codes_in(term: Term, numbers: set[Term]) -> _Codes | None:
    """Returns the parts of a quantization, if the term is one."""
    shifted, *bounds = arguments_of(term, "to_code") or [Computed()]
    rounded, zero = _with_number(shifted, "add")
    (scaled,) = arguments_of(rounded, "round") or [Computed()]
    x, inverse = _with_number(scaled, "mul")
    if zero is None or not zero.is_integer() or inverse is None or inverse <= 0:
        return None
    low, high = (_number_in(each) for each in bounds)
    if low is None or high is None or x not in numbers:
        return None

    low, high = low - zero, high - zero
    while isinstance(x, Call) and x.function in ("minimum", "maximum"):
        inner, bound = _with_number(x, x.function)
        if bound is None:
            break
        code = float((torch.tensor(bound) * torch.tensor(inverse)).round().clamp(low, high))
        low, high = (code, high) if x.function == "maximum" else (low, code)
        x = inner
    if earlier := _codes_decoded_by(x, inverse, numbers):
        return replace(earlier.within(low, high), zero=zero)
    return _Codes(x, inverse, low, high, zero)


def _codes_decoded_by(term: Term, inverse: float, numbers: set[Term]) -> _Codes | None:
    """Returns the codes that the term dequantizes, if this inverse scale rounds back to them."""
    centred, scale = _with_number(term, "mul")
    as_float, zero = _with_number(centred, "sub")
    (coded,) = arguments_of(as_float, "to_float") or [Computed()]
    codes = _codes_in(coded, numbers)
    if codes is None or scale is None or zero != codes.zero:
        return None
    drift = abs(scale * inverse - 1) * max(abs(codes.low), abs(codes.high))
    return codes if drift < 0.25 else None


def _with_number(term: Term, function: str) -> tuple[Term, float | None]:
    """Returns the arguments of such a call, if the second is a finite number."""
    first, second = arguments_of(term, function) or (term, term)
    return first, _number_in(second)


def _number_in(term: Term) -> float | None:
    constant = constant_of(term, 0) if isinstance(term, Literal) else None
    return float(constant) if constant is not None and constant.isfinite() else None


def _parts_that_are_numbers(term: Term) -> set[Term]:
    """Returns those that are never NaN, given that the layer's own result is not."""
    numbers: set[Term] = set()
    for part in nodes(term):
        if isinstance(part, Call):
            is_arithmetic = part.function in _ARITHMETIC and numbers.issuperset(part.arguments)
            is_a_number = is_arithmetic or part.function == "to_float"
        else:
            is_a_number = isinstance(part, Computed) or _number_in(part) is not None
        if is_a_number:
            numbers.add(part)
    return numbers
