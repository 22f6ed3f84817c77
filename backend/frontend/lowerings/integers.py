"""Sizes and the arithmetic on them, which the host works out on each call."""

import operator
from functools import partial

from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import INT32, INT32_MAX, INT32_MIN
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Expression, Size, at_most, maximum, minimum, product
from vkq.backend.ir.values import Value

_OPERATORS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")},
    "neg": lambda size: 0 - size,
    "sym_max": maximum,
    "sym_min": minimum,
}


def _arithmetic(name: str, graph: Graph, *sizes: Size) -> Size:
    if not all(isinstance(size, int | Expression) for size in sizes):
        raise Unsupported("only integers are worked out in a delegate")
    if name in ("floordiv", "mod"):
        graph.require(at_most(1, sizes[1]), "a size is divided by {}", sizes[1])
    result: Size = _OPERATORS[name](*sizes)
    return result


for _name in _OPERATORS:
    lowers(_name)(partial(_arithmetic, _name))


@lowers("pow")
def power(_graph: Graph, size: Size, exponent: int) -> Size:
    if not isinstance(size, int | Expression) or not isinstance(exponent, int) or exponent < 0:
        raise Unsupported("only a size's constant, whole powers are worked out in a delegate")
    return product([size] * exponent)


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
