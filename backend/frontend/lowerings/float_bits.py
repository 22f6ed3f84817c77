"""Functions of a float's sign, exponent and neighbours. A term's functions all take its bits."""

import torch

from vkq.backend.frontend.lowerings.formulas import Operand, apply, apply_float
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import INT32_MAX, INT32_MIN
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.terms import Term, call
from vkq.backend.ir.values import Value

_EXPONENT_BITS, _FRACTION_WIDTH = 0x7F80_0000, 23
_EXPONENT_OF_A_HALF = 126


def _check_float32(*tensors: Value) -> None:
    if any(each.dtype != torch.float32 for each in tensors):
        raise Unsupported("its result depends on the format, and the device computes in fp32")


@lowers("aten.copysign.Tensor", "aten.copysign.Scalar")
def copy_sign(graph: Graph, x: Operand, sign: Operand) -> Value:
    def build(a: Term, b: Term) -> Term:
        return call("or", call("and", a, INT32_MAX), call("and", b, INT32_MIN))

    return apply_float(graph, build, x, sign)


@lowers("aten.signbit")
def sign_bit(graph: Graph, x: Value) -> Value:
    return apply(graph, lambda a: call("int_lt", a, 0), x, compute=x.dtype, result=torch.bool)


@lowers("aten.nextafter")
def next_after(graph: Graph, x: Value, towards: Value) -> Value:
    _check_float32(x, towards)

    def build(a: Term, b: Term) -> Term:
        shrinks = call("xor", call("lt", a, b), call("lt", 0.0, a))
        stepped = call("int_add", a, call("where", shrinks, -1, 1))
        least = call("or", call("and", b, INT32_MIN), 1)
        moved = call(
            "where", call("eq", a, b), b, call("where", call("eq", a, 0.0), least, stepped)
        )
        return call("where", call("or", call("isnan", a), call("isnan", b)), float("nan"), moved)

    return apply_float(graph, build, x, towards)


@lowers("aten.frexp.Tensor")
def split_exponent(graph: Graph, x: Value) -> tuple[Value, Value]:
    """A subnormal counts as zero."""
    if x.dtype == torch.float64:
        _check_float32(x)

    def stored_exponent(a: Term) -> Term:
        return call("shift_right", call("and", a, _EXPONENT_BITS), _FRACTION_WIDTH)

    def is_normal(a: Term) -> Term:
        return call("unsigned_lt", call("int_sub", stored_exponent(a), 1), 254)

    def fraction(a: Term) -> Term:
        halved = call("or", call("and", a, ~_EXPONENT_BITS), _EXPONENT_OF_A_HALF << _FRACTION_WIDTH)
        return call("where", is_normal(a), halved, a)

    def exponent(a: Term) -> Term:
        unbiased = call("int_sub", stored_exponent(a), _EXPONENT_OF_A_HALF)
        return call("where", is_normal(a), unbiased, 0)

    exponents = apply(graph, exponent, x, compute=x.dtype, result=torch.int32)
    return apply_float(graph, fraction, x), exponents
