"""Finds the weights that a model computes from constants alone, as NF4 and MXFP4 are decoded."""

from collections.abc import Collection

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from vkq.backend.frontend.registry import name_of

# For each product, the place of its weight among its arguments.
_WEIGHT_PLACES = {"aten.linear": 1, "aten.convolution": 1, "aten.mm": 1, "aten.addmm": 2}
_TAKE_K_FIRST = ("aten.mm", "aten.addmm")
_PLAIN_OPERATORS = ("aten.", "dim_order_ops.", "getitem", "torchao.choose_qparams")
_SCALE_OR_LOOK_UP = ("aten.mul.", "aten.div.", "aten.index", "aten.gather", "aten.embedding")
_FEWEST_ELEMENTS = 1024


class ComputedWeights:
    """A weight that an operator of quantization decodes is none of these: it has a lowering.

    Attributes:
        chains: For each weight, its constants and then its nodes, in an order that can run.
        inner_nodes: Those of the chains' nodes that nothing else reads, without the weights.
    """

    def __init__(self, graph: Graph, constants: Collection[Node]) -> None:
        known = set(constants)
        for node in graph.nodes:
            if _is_plain(node) and known.issuperset(node.all_input_nodes):
                known.add(node)

        places = {node: place for place, node in enumerate(graph.nodes)}
        self.chains: dict[Node, list[Node]] = {}
        for node in graph.nodes:
            weight = _weight_of(node)
            if weight in known and node not in known and _is_large(weight):
                chain = sorted(_with_sources(weight), key=places.__getitem__)
                if any(name_of(each).startswith(_SCALE_OR_LOOK_UP) for each in chain):
                    self.chains[weight] = chain

        members = {node for chain in self.chains.values() for node in chain} - self.chains.keys()
        self.inner_nodes: set[Node] = set()
        for node in sorted(members, key=places.__getitem__, reverse=True):
            readers = (user for user in node.users if user.users or user.op == "output")
            if all(user in self.inner_nodes or user in self.chains for user in readers):
                self.inner_nodes.add(node)
                # Such as an assertion on its dtype, or a result that nothing uses.
                self.inner_nodes.update(user for user in node.users if not user.users)


def is_transposed(weight: Node) -> bool:
    """Whether it is [K, N], where a linear layer's is [N, K]."""
    return all(name_of(user) in _TAKE_K_FIRST for user in weight.users)


def _weight_of(node: Node) -> Node | None:
    place = _WEIGHT_PLACES.get(name_of(node))
    weight = None if place is None else node.args[place]
    return weight if isinstance(weight, Node) else None


def _is_large(weight: Node) -> bool:
    traced = weight.meta["val"]
    is_float = traced.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return is_float and traced.dim() > 1 and traced.numel() >= _FEWEST_ELEMENTS


def _is_plain(node: Node) -> bool:
    """Whether export can run it, and always gets the same result."""
    name = name_of(node)
    if node.op != "call_function" or not name.startswith(_PLAIN_OPERATORS) or "quantize" in name:
        return False
    tags = getattr(getattr(node.target, "_op", node.target), "tags", ())
    results = tree_leaves(node.meta.get("val"))
    return torch.Tag.nondeterministic_seeded not in tags and all(map(_is_static, results))


def _is_static(traced: object) -> bool:
    return isinstance(traced, torch.Tensor) and all(isinstance(size, int) for size in traced.shape)


def _with_sources(node: Node) -> set[Node]:
    found, waiting = {node}, [node]
    while waiting:
        new = set(waiting.pop().all_input_nodes) - found
        found |= new
        waiting += new
    return found
