"""Follows the fp64 values that may be huge from node to node. See lowerings/doubles.py."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.doubles import (
    finite_magnitudes,
    huge_as_infinite,
    overflow_as_huge,
    refusing_huge,
    refusing_large,
    refusing_overflow,
)
from vkq.backend.frontend.lowerings.formulas import Operand
from vkq.backend.frontend.lowerings.reductions import total
from vkq.backend.frontend.registry import name_of
from vkq.backend.ir.formats import FLOAT32_MAX
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value

_ARITHMETIC = {"add", "sub", "mul", "div"}  # may give a huge value, and check their own operands
_CASTS = {"_to_copy", "_to_dim_order_copy", "copy"}
# These pass a huge value on as it is. So does each view, whose name ends with "_copy".
_PASSING_ON = {
    *("getitem", "clone", "_clone_dim_order", "cat", "repeat", "flip", "constant_pad_nd"),
    *("index", "index_select", "gather", "index_put", "slice_scatter", "select_scatter"),
    *("where", "masked_fill", "full", "full_like", "scalar_tensor", "neg", "abs", "relu"),
    *("minimum", "maximum", "clamp", "amin", "amax", "min", "max", "_log_softmax"),
}
# These may overflow fp32 long before they would overflow fp64.
_GROWING = {"pow", "exp", "exp2", "expm1", "sinh", "cosh"}
_GROWING_OVER_AN_AXIS = {"prod", "cumprod", "linalg_vector_norm", "var"}
# These overflow on the way, so that not even the sign of their result is known.
_SUMS = {
    *("sum", "mean", "cumsum", "mm", "bmm", "addmm", "linear", "convolution"),
    *("avg_pool2d", "_adaptive_avg_pool2d", "avg_pool3d", "_adaptive_avg_pool3d"),
    *("index_add", "scatter_add", "scatter_reduce", "index_reduce", "index_put"),
    *("_embedding_bag", "_embedding_bag_forward_only", "col2im"),
}
# These add up squares, whose overflow need not show in their result.
_SUMS_OF_SQUARES = {
    *("native_layer_norm", "native_group_norm", "_native_batch_norm_legit"),
    *("_cdist_forward", "_pdist_forward"),
}
# These give the same for any huge value.
_INDIFFERENT = {
    *("_softmax", "_safe_softmax", "scaled_dot_product_attention", "exp", "sigmoid", "tanh"),
    *("sign", "isinf", "isnan", "eq", "ne", "lt", "le", "gt", "ge", "argmin", "argmax", "sym_size"),
}


class HugeDoubles:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._suspects: set[Node] = set()

    def note_given(self, node: Node, tensor: torch.Tensor | None = None) -> None:
        """Takes in an input or a state, or with `tensor` a constant."""
        if _is_double(node) and (tensor is None or tensor.is_meta or _has_huge(tensor)):
            self._suspects.add(node)

    def operands_of(self, node: Node, results: dict[Node, Any]) -> dict[Node, Any]:
        """Returns what the node is to read, and notes whether its own result may be huge."""
        operands = {each: results[each] for each in node.all_input_nodes}
        operator = _pytorch_operator(node)
        if operator is None:
            return operands  # quantization's scales are fp64, and its formulas are for fp32
        suspects = [each for each in operands if each in self._suspects]
        has_huge_number = _is_double(node) and any(
            map(_is_huge, tree_leaves((node.args, node.kwargs)))
        )
        if (
            operator in _ARITHMETIC
            and node.kwargs.get("rounding_mode") is None
            and _is_double(node)
        ):
            self._suspects.add(node)
        elif operator == "reciprocal" or (operator in _CASTS and not _is_double(node)):
            operands |= {each: huge_as_infinite(self._graph, operands[each]) for each in suspects}
        elif operator in _PASSING_ON or operator.endswith("copy"):
            self._suspects |= (
                {node} if _is_double(node) and (suspects or has_huge_number) else set()
            )
        elif operator in _SUMS_OF_SQUARES:
            doubles = filter(_is_double, operands)
            operands |= {each: refusing_large(self._graph, operands[each]) for each in doubles}
        elif operator not in _INDIFFERENT:
            if has_huge_number:
                raise Unsupported("it has a number beyond the range of the device's fp32")
            operands |= {each: self.with_true_size(each, operands[each]) for each in suspects}
            self._suspects |= {node} if _is_double(node) else set()
        return operands

    def result_of(self, node: Node, operands: dict[Node, Any], result: Any) -> Any:
        """Returns the node's result, which is huge where it has overflowed."""
        operator = _pytorch_operator(node)
        if not _is_double(node) or not isinstance(result, Value):
            return result
        if operator in _SUMS:
            bound = self._bound_of_sums(node, operands.values())
            return refusing_overflow(self._graph, result, bound)
        if operator not in _GROWING | _GROWING_OVER_AN_AXIS:
            return result
        self._suspects.add(node)
        first = operands.get(node.args[0]) if isinstance(node.args[0], Node) else None
        return overflow_as_huge(self._graph, result, first if operator in _GROWING else None)

    def _bound_of_sums(self, node: Node, operands: Iterable[Any]) -> Operand:
        """Returns a scalar that no sum of products of the node's finite operands can exceed."""
        graph = self._graph
        graph.traced_shape = None  # these results are not the node's
        # Such as addmm's alpha and beta.
        factors = [each for each in node.kwargs.values() if isinstance(each, int | float)]
        bound: Operand = math.prod(1.0 + abs(each) for each in factors)
        for each in (each for each in operands if isinstance(each, Value)):
            size = total(graph, finite_magnitudes(graph, each), None, False, None)
            bound = binary("mul", graph, binary("add", graph, size, 1.0), bound)
        return bound

    def with_true_size(self, node: Node, result: Any) -> Any:
        """Returns the node's result for a reader that needs its true size."""
        is_suspect = node in self._suspects and isinstance(result, Value)
        return refusing_huge(self._graph, result) if is_suspect else result


def _pytorch_operator(node: Node) -> str | None:
    """Returns such as "add" for aten.add.Tensor, or None for an operator of another library."""
    *namespace, operator = name_of(node).split(".")[:2]
    return operator if namespace in ([], ["aten"], ["dim_order_ops"]) else None


def _is_double(node: Node) -> bool:
    traced = tree_leaves(node.meta.get("val"))
    return any(getattr(each, "dtype", None) == torch.float64 for each in traced)


def _is_huge(number: object) -> bool:
    return isinstance(number, float) and FLOAT32_MAX < abs(number) < math.inf


def _has_huge(tensor: torch.Tensor) -> bool:
    return bool(((tensor.abs() > FLOAT32_MAX) & tensor.isfinite()).any())
