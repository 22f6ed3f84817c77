"""Arithmetic, comparisons and logic."""

from collections.abc import Callable
from functools import partial

import torch

from vkq.backend.frontend.lowerings.broadcast import common_shape
from vkq.backend.frontend.lowerings.doubles import saturating
from vkq.backend.frontend.lowerings.formulas import (
    Operand,
    apply,
    apply_float,
    promote,
    promote_to_float,
)
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import HALF_DTYPES, INT32_MIN, format_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.terms import Literal, Term, as_stored, call, literal
from vkq.backend.ir.values import Value

_BOOL_FORMS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}


def typed(name: str, dtype: torch.dtype, *terms: Term | float) -> Term:
    """The float or integer form of a function."""
    if dtype.is_floating_point:
        operands = [float(t) if isinstance(t, int) else t for t in terms]
        saturates = dtype == torch.float64 and name in ("add", "sub", "mul", "div")
        return saturating(name, *operands) if saturates else call(name, *operands)
    if dtype == torch.bool and name in _BOOL_FORMS:
        return call(_BOOL_FORMS[name], *terms)
    checked = dtype == torch.int64 and name in ("add", "sub", "mul")
    return call(f"long_{name}" if checked else f"int_{name}", *terms)


def binary(name: str, graph: Graph, x: Operand, y: Operand, alpha: float = 1) -> Value:
    dtype = promote(x, y)

    def build(a: Term, b: Term, factor: Term) -> Term:
        return typed(name, dtype, a, b if alpha == 1 else typed("mul", dtype, b, factor))

    return apply(graph, build, x, y, alpha, compute=dtype, result=dtype)


for _name in ("add", "sub", "mul"):
    lowers(f"aten.{_name}.Tensor", f"aten.{_name}.Scalar")(partial(binary, _name))
for _name in ("minimum", "maximum"):
    lowers(f"aten.{_name}")(partial(binary, _name))


def _quotient(a: Term, b: Term, dtype: torch.dtype, mode: str) -> Term:
    if not dtype.is_floating_point:
        whole = call("int_floored_div" if mode == "floor" else "int_truncated_div", a, b)
        return whole if isinstance(b, Literal) and b != literal(0) else call("require", whole, b)
    return call(f"{mode}_div", a, b)


@lowers("aten.div.Tensor", "aten.div.Scalar", "aten.div.Tensor_mode", "aten.div.Scalar_mode")
def divide(graph: Graph, x: Operand, y: Operand, mode: str | None = None) -> Value:
    if mode is None:
        return apply_float(graph, partial(typed, "div", promote_to_float(x, y)), x, y)
    dtype = promote(x, y)

    def build(a: Term, b: Term) -> Term:
        quotient = _quotient(a, b, dtype, mode)
        if dtype != torch.int64 or (isinstance(b, Literal) and b != literal(-1)):
            return quotient
        overflows = call("and", call("int_eq", a, INT32_MIN), call("int_eq", b, -1))
        return call("require", quotient, call("xor", overflows, 1))

    return apply(graph, build, x, y, compute=dtype, result=dtype)


def remainder(mode: str, graph: Graph, x: Operand, y: Operand) -> Value:
    dtype = promote(x, y)

    def build(a: Term, b: Term) -> Term:
        if not dtype.is_floating_point:
            return call("int_sub", a, call("int_mul", _quotient(a, b, dtype, mode), b))
        rest = call("fmod", a, b)
        if mode == "trunc":
            return rest
        signs_differ = call("xor", call("lt", rest, 0.0), call("lt", b, 0.0))
        wraps = call("and", signs_differ, call("xor", call("eq", rest, 0.0), 1))
        return call("where", wraps, call("add", rest, b), rest)

    return apply(graph, build, x, y, compute=dtype, result=dtype)


lowers("aten.remainder.Tensor", "aten.remainder.Scalar", "aten.remainder.Scalar_Tensor")(
    partial(remainder, "floor")
)
lowers("aten.fmod.Tensor", "aten.fmod.Scalar")(partial(remainder, "trunc"))


@lowers("aten.atan2")
def arc_tangent(graph: Graph, y: Value, x: Value) -> Value:
    return apply_float(graph, partial(call, "atan2"), y, x)


@lowers("aten.pow.Tensor_Scalar", "aten.pow.Tensor_Tensor", "aten.pow.Scalar")
def power(graph: Graph, x: Operand, exponent: Operand) -> Value:
    dtype = promote(x, exponent)

    def build(base: Term, given: Term) -> Term:
        if exponent in (1, 2, 3, 4):
            result = base
            for _ in range(int(exponent) - 1):
                result = typed("mul", dtype, result, base)
            return result
        if not dtype.is_floating_point:
            raise Unsupported("integers can be raised only to a fixed power from 0 to 31")
        if exponent in (0.5, -0.5):
            return call("sqrt" if exponent == 0.5 else "rsqrt", base)
        return call("div", 1.0, base) if exponent == -1 else call("pow", base, given)

    return apply(graph, build, x, exponent, compute=dtype, result=dtype)


@lowers("aten.clamp", "aten.clamp.Tensor", "aten.hardtanh")
def clamp(graph: Graph, x: Value, low: Operand | None, high: Operand | None) -> Value:
    limits = {n: b for n, b in [("maximum", low), ("minimum", high)] if b is not None}
    dtype = promote(x, *limits.values())

    def build(term: Term, *bounds: Term) -> Term:
        for name, bound in zip(limits, bounds, strict=True):
            term = typed(name, dtype, term, bound)
        return term

    return apply(graph, build, x, *limits.values(), compute=dtype, result=dtype)


def _same_type(
    floats: Callable[[Term], Term], integers: Callable[[Term], Term], graph: Graph, x: Value
) -> Value:
    build = floats if x.dtype.is_floating_point else integers
    return apply(graph, build, x, compute=x.dtype, result=x.dtype)


@lowers("aten.neg")
def negate(graph: Graph, x: Value) -> Value:
    return _same_type(partial(call, "neg"), partial(typed, "sub", x.dtype, 0), graph, x)


@lowers("aten.abs")
def absolute(graph: Graph, x: Value) -> Value:
    def of_integer(a: Term) -> Term:
        return call("int_maximum", a, typed("sub", x.dtype, 0, a))  # `sub` reports an overflow

    return _same_type(partial(call, "abs"), of_integer, graph, x)


lowers("aten.sign")(partial(_same_type, partial(call, "sign"), partial(call, "int_sign")))
for _name in ("floor", "ceil", "trunc", "round"):
    lowers(f"aten.{_name}")(partial(_same_type, partial(call, _name), lambda x: x))
lowers("aten.relu")(
    partial(_same_type, lambda x: call("maximum", x, 0.0), lambda x: call("int_maximum", x, 0))
)


def compare(name: str, graph: Graph, x: Operand, y: Operand) -> Value:
    dtype = promote(x, y)

    def build(a: Term, b: Term) -> Term:
        if name in ("gt", "ge"):
            return typed("lt" if name == "gt" else "le", dtype, b, a)
        return (
            call("xor", typed("eq", dtype, a, b), 1) if name == "ne" else typed(name, dtype, a, b)
        )

    def rounded(term: Term) -> Term:
        """Eager compares in the promoted dtype, so 0.1 equals a half-precision 0.1."""
        return as_stored(term, format_of(dtype)) if dtype in HALF_DTYPES else term

    return apply(
        graph, lambda a, b: build(rounded(a), rounded(b)), x, y, compute=dtype, result=torch.bool
    )


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"aten.{_name}.Tensor", f"aten.{_name}.Scalar")(partial(compare, _name))


def _bitwise(name: str, logical: bool, graph: Graph, x: Value, y: Operand | None = None) -> Value:
    """With one operand, this is `not`."""
    dtype = torch.bool if logical else x.dtype if y is None else promote(x, y)
    return apply(graph, partial(call, name), x, -1 if y is None else y, compute=dtype, result=dtype)


for _name in ("and", "or", "xor"):
    lowers(f"aten.logical_{_name}")(partial(_bitwise, _name, True))
    lowers(f"aten.bitwise_{_name}.Tensor", f"aten.bitwise_{_name}.Scalar")(
        partial(_bitwise, _name, False)
    )
lowers("aten.logical_not")(partial(_bitwise, "xor", True))
lowers("aten.bitwise_not")(partial(_bitwise, "xor", False))


def _shift(direction: str, graph: Graph, x: Operand, y: Operand) -> Value:
    dtype = promote(x, y)

    def build(a: Term, count: Term) -> Term:
        is_short = call("unsigned_lt", count, min(8 * dtype.itemsize, 32))
        if direction == "right":
            return call("shift_right", a, call("where", is_short, count, 31))
        shifted = call("where", is_short, call("shift_left", a, call("and", count, 31)), 0)
        if dtype != torch.int64:
            return shifted
        restored = call("shift_right", shifted, call("and", count, 31))
        return call("require", shifted, call("int_eq", restored, a))

    return apply(graph, build, x, y, compute=dtype, result=dtype)


for _name, _symbol in [("left", "__lshift__"), ("right", "__rshift__")]:
    _forms = (f"aten.bitwise_{_name}_shift.{form}" for form in ("Tensor", "Tensor_Scalar"))
    lowers(*_forms, f"aten.{_symbol}.Tensor", f"aten.{_symbol}.Scalar")(partial(_shift, _name))


@lowers("aten.where.self")
def where(graph: Graph, condition: Value, x: Operand, y: Operand) -> Value:
    dtype = promote(x, y)
    if (known := condition.known()) is not None and known.numel() == 1:
        chosen = x if known.item() else y
        shape = common_shape([each for each in (condition, x, y) if isinstance(each, Value)])
        if isinstance(chosen, Value) and (chosen.dtype, chosen.shape) == (dtype, shape):
            return chosen
    dtypes = torch.bool, dtype, dtype
    return apply(graph, partial(call, "where"), condition, x, y, compute=dtypes, result=dtype)


for _name in ("isnan", "isinf"):
    lowers(f"aten.{_name}")(
        lambda graph, x, name=_name: apply(
            graph, partial(call, name), x, compute=torch.float32, result=torch.bool
        )
    )
