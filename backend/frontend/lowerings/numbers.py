"""Sizes and the arithmetic on them, which the host works out on each call."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from vkq.backend.frontend.registry import lowers
from vkq.backend.ir import reals
from vkq.backend.ir.formats import INT32, INT32_MAX, INT32_MIN
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.reals import Real
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, Size, at_most, maximum, minimum, product
from vkq.backend.ir.values import Value

_ON_INTEGERS: dict[str, Callable[..., Size]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")},
    "neg": lambda size: 0 - size,
    "sym_max": maximum,
    "sym_min": minimum,
}
_ON_REALS: dict[str, Callable[..., Real | Size]] = {
    "add": reals.add,
    "sub": lambda a, b: reals.add(a, reals.negate(b)),
    "mul": reals.multiply,
    "truediv": reals.divide,
    "neg": reals.negate,
    "sym_max": reals.maximum,
    "sym_min": reals.minimum,
    "sym_float": reals.real,
    "_sym_sqrt": lambda a: reals.power(a, 0.5),
    "floor": reals.floor,
    "ceil": reals.ceil,
    "trunc": reals.truncate,
    "sym_int": reals.truncate,
}


def _arithmetic(name: str, graph: Graph, *numbers: Any) -> Real | Size:
    if name in _ON_INTEGERS and all(isinstance(each, int | Expression) for each in numbers):
        if name in ("floordiv", "mod"):
            graph.require(at_most(1, numbers[1]), "a size is divided by {}", numbers[1])
        return _ON_INTEGERS[name](*numbers)
    if name not in _ON_REALS:
        raise Unsupported("it is worked out only for integers")
    return _ON_REALS[name](*numbers)


@lowers("round")
def round_to_integer(_graph: Graph, number: reals.Number, digits: int | None = None) -> Size:
    if digits is not None:
        raise Unsupported("a number is rounded only to an integer")
    return reals.round_to_even(number)


for _name in _ON_INTEGERS | _ON_REALS:
    lowers(_name)(partial(_arithmetic, _name))


@lowers("pow")
def power(_graph: Graph, base: reals.Number, exponent: reals.Number) -> Real | Size:
    if isinstance(base, Real | float) or isinstance(exponent, Real | float):
        return reals.power(base, exponent)
    if not isinstance(exponent, int) or exponent < 0:
        raise Unsupported("a size's whole power must be constant, and not negative")
    return product([base] * exponent)


@lowers("aten.sym_size.int")
def size_of(_graph: Graph, x: Value, dimension: int) -> Size:
    return x.shape[dimension]


@lowers("aten.sym_numel")
def count_of(_graph: Graph, x: Value) -> Size:
    return product(x.shape)


@lowers("aten._local_scalar_dense")
def item(graph: Graph, x: Value) -> Size:
    """The host can read an integer input, such as a position, without waiting for the device."""
    for index, argument in enumerate(graph.inputs):
        given = isinstance(argument.value, Value) and argument.value.storage is x.storage
        if given and x.format == INT32 and isinstance(x.offset, int):
            return graph.input_element(index, x.offset, INT32_MIN, INT32_MAX)
    raise Unsupported("only an element of an int32 or int64 input can be read as a number")
