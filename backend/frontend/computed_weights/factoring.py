"""Runs the nodes that compute a weight, and follows its levels and its scales apart.

codes  = packed >> 4                 levels = table[codes]
values = table[codes] * scales   ->  scales = scales, spread over the weight's shape
weight = values.view(n, k)           both are then viewed as [n, k]
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from vkq.backend.frontend.registry import name_of

# These only move elements, so they can move the levels and the scales alike.
_MOVES = (
    *(f"aten.{name}_copy" for name in ("permute", "squeeze", "unsqueeze", "expand", "slice")),
    *("aten.select_copy", "aten.alias_copy", "aten.detach_copy", "aten.t_copy"),
    *("aten.cat", "aten.clone", "aten.index_select", "dim_order_ops._clone_dim_order"),
)
_WITH_A_TABLE = ("aten.mul.", "aten.div.", "aten.sub.", "aten.add.")
_CASTS = ("aten._to_copy", "dim_order_ops._to_dim_order_copy")


@dataclass(frozen=True)
class Factored:
    """values = (levels - zeros) * scales, but for rounding. All four have one shape."""

    values: Tensor  # as eager computes them
    levels: Tensor
    zeros: Tensor
    scales: Tensor

    @staticmethod
    def plain(values: Tensor) -> "Factored":
        zeros, ones = (torch.tensor(each).expand(values.shape) for each in (0.0, 1.0))
        return Factored(values, values.float(), zeros, ones)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.levels, self.zeros, self.scales


@torch.no_grad()
def factored_weight(chain: Sequence[Node], constants: Mapping[Node, Tensor]) -> Factored:
    """Returns the result of the chain's last node."""
    values: dict[Node, Any] = {}
    for node in chain:
        values[node] = constants[node].detach() if node in constants else _call(node, values)
    return _Factoring(values).of(chain[-1])


def _call(node: Node, values: Mapping[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    operator: Any = getattr(node.target, "_op", node.target)
    return operator(*args, **kwargs)


class _Factoring:
    def __init__(self, values: Mapping[Node, Any]) -> None:
        self._values = values

    def of(self, node: Node) -> Factored:
        name, values = name_of(node), self._values[node]
        if values.is_floating_point() and (name.startswith(_MOVES) or name == "aten.view_copy"):
            return self._moved(node)
        if rounded := _straight_through(node):
            return self._as(values, *self.of(rounded).parts)
        if name in _CASTS and values.is_floating_point() and values.itemsize > 1:
            return self._as(values, *self.of(node.all_input_nodes[0]).parts)
        if name.startswith(_WITH_A_TABLE) and not node.kwargs:
            return self._with_table(node) or Factored.plain(values)
        return Factored.plain(values)

    def _as(self, values: Tensor, *parts: Tensor) -> Factored:
        return Factored(values, *(each.expand(values.shape) for each in parts))

    def _moved(self, node: Node) -> Factored:
        moved = node.args[0] if isinstance(node.args[0], list | tuple) else node.args[:1]
        sources = {each: self.of(each).parts for each in moved if isinstance(each, Node)}
        parts = [
            _call(node, {**self._values, **{n: own[i].contiguous() for n, own in sources.items()}})
            for i in range(3)
        ]
        return Factored(self._values[node], *parts)

    def _with_table(self, node: Node) -> Factored | None:
        """For an operation of levels with a table of scales, zero points or offsets."""
        name, (first, second) = name_of(node).split(".")[1], node.args[:2]
        commutes = name in ("mul", "add")
        if commutes and _changes(self._operand(first)) < _changes(self._operand(second)):
            first, second = second, first
        table = self._operand(second).float()
        if not isinstance(first, Node) or _changes(table) >= _changes(self._operand(first)):
            return None
        levels, zeros, scales = self.of(first).parts
        if name == "add" and bool((scales == 1).all()):
            return None  # before any scale, the sums are levels themselves
        if name == "sub":
            zeros = zeros + table / scales
        elif name == "add":
            zeros = zeros - table / scales
        else:
            scales = scales * table if name == "mul" else scales / table
        return self._as(self._values[node], levels, zeros, scales)

    def _operand(self, argument: Any) -> Tensor:
        return torch.as_tensor(self._values[argument] if isinstance(argument, Node) else argument)


def _changes(tensor: Tensor) -> int:
    """Returns how often neighbours differ. They do so less often in a table than in codes."""
    flat = tensor.float().flatten()
    return int((flat[1:] != flat[:-1]).sum())


def _straight_through(node: Node) -> Node | None:
    """Returns `rounded` of `x + (rounded - x).detach()`, by which training passes gradients."""
    if name_of(node) != "aten.add.Tensor" or len(node.all_input_nodes) != 2 or node.kwargs:
        return None
    for x, difference in (node.all_input_nodes, node.all_input_nodes[::-1]):
        while name_of(difference) in ("aten.alias_copy", "aten.detach_copy"):
            difference = difference.all_input_nodes[0]
        if name_of(difference) == "aten.sub.Tensor" and difference.args[1] is x:
            return difference.all_input_nodes[0]
    return None
