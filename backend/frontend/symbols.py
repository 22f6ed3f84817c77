"""Relates PyTorch's symbolic sizes to the plan's inputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import (
    Expression,
    Shape,
    Size,
    at_most,
    ceil_div,
    equal,
    maximum,
    minimum,
    product,
)

_UNBOUNDED = (1 << 31) - 1
_FUNCTIONS: dict[str, Callable[[list[Size]], Size]] = {
    "Add": lambda sizes: reduce(lambda a, b: a + b, sizes),
    "Mul": product,
    "FloorDiv": lambda sizes: sizes[0] // sizes[1],
    "CleanDiv": lambda sizes: sizes[0] // sizes[1],
    "CeilDiv": lambda sizes: ceil_div(*sizes),
    "Mod": lambda sizes: sizes[0] % sizes[1],
    "PythonMod": lambda sizes: sizes[0] % sizes[1],
    "Min": lambda sizes: reduce(minimum, sizes),
    "Max": lambda sizes: reduce(maximum, sizes),
}


def bounds_of(size: torch.SymInt) -> tuple[int, int]:
    """Within int32, whose limits stand for no bound."""
    # PyTorch traces as if sizes were at least 2, yet lets a program run at 0 and 1.
    low, high = _bounds_from(size, least=0)
    if high == _UNBOUNDED:  # perhaps by a division, and no call divides by zero
        return min(low, 0), _bounds_from(size, least=1)[1]
    return low, high


def _bounds_from(size: torch.SymInt, least: int) -> tuple[int, int]:
    known = size.node.shape_env.var_to_range
    ranges = {
        symbol: ValueRanges(least, known[symbol].upper)
        if 0 <= known[symbol].lower <= 2 and least <= known[symbol].upper
        else known[symbol]
        for symbol in size.node.expr.free_symbols
    }
    bounds: Any = bound_sympy(size.node.expr, ranges)
    return int(max(bounds.lower, -_UNBOUNDED)), int(min(bounds.upper, _UNBOUNDED))


class Symbols:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sizes: dict[Any, Size] = {}

    def input_shape(self, name: str, shape: torch.Size) -> list[Size]:
        """The shape of the input that the plan declares next."""
        sizes: list[Any] = list(shape)
        for dimension, size in enumerate(sizes):
            if isinstance(size, torch.SymInt) and bounds_of(size)[1] == _UNBOUNDED:
                raise Unsupported(
                    f"dimension {dimension} of '{name}' has no upper bound; "
                    "export it with torch.export.Dim(name, max=...)"
                )
            if self.find(size) is None:
                low, high = bounds_of(size)
                self._sizes[size.node.expr] = self._graph.input_size(
                    name, dimension, max(low, 0), high
                )
        return [self.size(size) for size in sizes]

    def input_integer(self, name: str, size: int | torch.SymInt) -> Size:
        bounds = (size, size) if isinstance(size, int) else bounds_of(size)
        integer = self._graph.input_integer(name, *bounds)
        if isinstance(size, torch.SymInt) and self.find(size) is None:
            self._sizes[size.node.expr] = integer
        return self.size(size)

    def define(self, traced: torch.SymInt, size: Size) -> Size:
        """A node's integer result. A symbol that is new, from an input's value, gets its bounds."""
        if (known := self.find(traced)) is not None:
            return known
        if isinstance(size, Expression) and traced.node.expr.is_Symbol:
            low, high = bounds_of(traced)
            high = min(high + 2, _UNBOUNDED)  # the bound may assume that a length is at least 2
            message = f"{{}} is outside its exported bounds of {low} to {high}"
            self._graph.require(at_most(low, size) * at_most(size, high), message, size)
            size = self._sizes[traced.node.expr] = replace(size, low=low, high=high)
        self._sizes[traced.node.expr] = (
            size  # such as int(height * 0.3), which `find` cannot derive
        )
        return size

    def shape(self, traced: object) -> Shape | None:
        if not isinstance(traced, torch.Tensor):
            return None
        sizes = tuple(size for each in traced.shape if (size := self.find(each)) is not None)
        return sizes if len(sizes) == traced.dim() else None

    def solve_for_roots(self) -> None:
        """Finds n from an input size such as 8 * n + 1, where no input gives n itself."""
        for expression, size in list(self._sizes.items()):
            offset, multiple = expression.as_coeff_Add()
            factor, root = multiple.as_coeff_Mul()
            if root.is_Symbol and root not in self._sizes and factor.is_Integer and factor > 0:
                self._sizes[root] = (size - int(offset)) // int(factor)

    def check_derived_sizes(self) -> None:
        """An input size such as 2 * n may have been declared before the input that gives n."""
        for expression, size in list(self._sizes.items()):
            derived = self._derive(expression)
            if derived is not None:
                message = f"the input size {expression} is {{}}, but the other inputs make it {{}}"
                self._graph.require(equal(size, derived), message, size, derived)

    def size(self, size: int | torch.SymInt) -> Size:
        found = self.find(size)
        if found is None:
            raise Unsupported(f"the size {size} does not follow from the sizes of the inputs")
        return found

    def find(self, size: int | torch.SymInt) -> Size | None:
        return size if isinstance(size, int) else self._find(size.node.expr)

    def _find(self, expression: Any) -> Size | None:
        return self._sizes[expression] if expression in self._sizes else self._derive(expression)

    def _derive(self, expression: Any) -> Size | None:
        if expression.is_Integer:
            return int(expression)
        found = [self._find(argument) for argument in expression.args]
        sizes = [size for size in found if size is not None]
        if len(sizes) < len(found):
            return None
        if expression.is_Pow and isinstance(sizes[1], int) and sizes[1] > 0:
            return product([sizes[0]] * sizes[1])
        function = _FUNCTIONS.get(type(expression).__name__)
        return function(sizes) if function else None
