"""Groups accepted nodes into as few delegates as the CPU nodes between them allow."""

import operator
from collections.abc import Callable, Collection

from torch import SymInt
from torch.fx import Graph, Node

from vkq.backend.frontend.registry import is_assertion
from vkq.partitioner.buffer_updates import follows_a_reset


def assign_partitions(
    graph: Graph, accepted: Collection[Node], constants: Collection[Node]
) -> dict[Node, int]:
    """Partition n runs after the CPU nodes numbered n and before higher ones, so none cycles."""
    number: dict[Node, int] = {}

    def gap(producer: Node, user: Node) -> int:
        return int(producer in accepted and user not in accepted)

    fixed = constant_nodes(graph, constants, accepted.__contains__)
    for node in graph.nodes:
        number[node] = max((number[p] + gap(p, node) for p in node.all_input_nodes), default=0)

    # What depends only on constants waits for its first reader, or all weights would be
    # dequantized, and alive, at once. So does a buffer's reset, which would part it from its
    # readers. The parts of a tuple stay with their node.
    for node in reversed(graph.nodes):
        if node in accepted and (node in fixed or follows_a_reset(node)):
            number[node] = min((number[user] - gap(node, user) for user in node.users), default=0)
    for node in graph.nodes:
        if node in accepted and is_tuple_part(node):
            number[node] = number[node.all_input_nodes[0]]
    # Sizes alone are no work for a delegate.
    work = (node for node in accepted if not is_assertion(node))
    useful = {number[node] for node in work if not isinstance(node.meta.get("val"), int | SymInt)}
    return {
        node: number[node] for node in graph.nodes if node in accepted and number[node] in useful
    }


def is_tuple_part(node: Node) -> bool:
    return node.target is operator.getitem


def constant_nodes(
    graph: Graph, constants: Collection[Node], counts: Callable[[Node], bool]
) -> set[Node]:
    """The constants, and what the nodes that count compute from them alone."""
    found = set(constants)
    for node in graph.nodes:
        if node.op == "call_function" and counts(node) and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found
