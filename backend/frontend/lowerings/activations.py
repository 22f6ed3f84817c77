"""Activations and other functions of one float."""

import math
from collections.abc import Callable
from functools import partial

from vkq.backend.frontend.lowerings.formulas import apply_float
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.terms import Term, call
from vkq.backend.ir.values import Value

_NATIVE = ["sqrt", "rsqrt", "exp", "expm1", "log", "log2", "log10", "log1p"]
_NATIVE += ["sigmoid", "tanh", "erf", "sin", "cos"]
_FORMULAS: dict[str, Callable[[Term], Term]] = {
    **{name: partial(call, name) for name in _NATIVE},
    "reciprocal": partial(call, "div", 1.0),
    "tan": lambda x: call("div", call("sin", x), call("cos", x)),
    "sinh": lambda x: call(
        "mul", call("sub", call("expm1", x), call("expm1", call("neg", x))), 0.5
    ),
    "cosh": lambda x: call("mul", call("add", call("exp", x), call("exp", call("neg", x))), 0.5),
}

for _name, _formula in _FORMULAS.items():
    lowers(f"aten.{_name}")(lambda graph, x, formula=_formula: apply_float(graph, formula, x))


@lowers("aten.gelu")
def gelu(graph: Graph, x: Value, approximate: str) -> Value:
    def build(a: Term) -> Term:
        if approximate == "none":
            return call("mul", a, call("normal_distribution", a))
        # (1 + tanh(u)) / 2 is sigmoid(2u).
        cubic = call("mul", a, call("add", call("mul", call("mul", a, a), 0.044715), 1.0))
        return call("mul", a, call("sigmoid", call("mul", cubic, 2 * math.sqrt(2 / math.pi))))

    return apply_float(graph, build, x)


@lowers("aten.leaky_relu")
def leaky_relu(graph: Graph, x: Value, slope: float) -> Value:
    return apply_float(
        graph, lambda a: call("where", call("lt", 0.0, a), a, call("mul", a, float(slope))), x
    )


@lowers("aten.elu")
def elu(graph: Graph, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    def build(a: Term) -> Term:
        below = call("mul", call("expm1", call("mul", a, float(input_scale))), float(alpha))
        return call("mul", call("where", call("lt", 0.0, a), a, below), float(scale))

    return apply_float(graph, build, x)
