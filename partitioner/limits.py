"""Refuses a program that ExecuTorch could not serialize or load, whatever its backends."""

from collections.abc import Iterator

import torch
from torch._ops import HigherOrderOperator
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from vkq.partitioner.source_lines import source_line

_MAX_RANK = 16
# The operators on subgraphs that ExecuTorch runs, and the wrappers of operators that mutate.
_CONTROL_FLOW = (
    "cond",
    "map_impl",
    "scan",
    "auto_functionalized",
    "auto_functionalized_v2",
    "executorch_call_delegate",
)


def check_limits(functionalized: GraphModule) -> None:
    """Raises ValueError for a tensor of too many dimensions, or for a loop with no fixed length."""
    for node in all_nodes(functionalized):
        place = f" ({line})" if (line := source_line(node)) else ""
        tensors = [t for t in tree_leaves(node.meta.get("val")) if isinstance(t, torch.Tensor)]
        if (rank := max((each.dim() for each in tensors), default=0)) > _MAX_RANK:
            raise ValueError(
                f"'{node.name}' has {rank} dimensions, and ExecuTorch's limit is {_MAX_RANK}{place}"
            )
        if isinstance(node.target, HigherOrderOperator) and node.target.name() not in _CONTROL_FLOW:
            raise ValueError(
                f"ExecuTorch cannot run torch's {node.target.name()}{place}. Unroll it for a "
                "fixed number of turns, or export its body as a method and loop in the application"
            )


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """Yields those of its branches and loops too, but not those inside a delegate."""
    yield from module.graph.nodes
    for child in module.children():
        if isinstance(child, GraphModule):
            yield from all_nodes(child)
