"""Keeps on the CPU what reads an int64 that the device's int32 is known not to hold."""

from collections.abc import Collection, Mapping

import torch
from torch.fx import Graph, Node

from vkq.backend.ir.refusal import TooWide, Unsupported


def exceeds_int32(constant: object) -> bool:
    """Only literals and plain tensor attributes have values in a partitioner."""
    if type(constant) is not torch.Tensor or constant.dtype != torch.int64:
        return False
    return bool((constant != constant.int()).any())


def readers_of_wide(
    graph: Graph, constants: Collection[Node], refused: Mapping[Node, Unsupported]
) -> dict[Node, Unsupported]:
    wide = set(constants)
    readers: dict[Node, Unsupported] = {}
    for node in graph.nodes:
        if node.op == "call_function" and wide.intersection(node.all_input_nodes):
            readers[node] = TooWide("it may read an int64 that")
        tainted = node in readers or isinstance(refused.get(node), TooWide)
        if tainted and getattr(node.meta.get("val"), "dtype", None) == torch.int64:
            wide.add(node)
    return readers
