"""Derives from a decoder a second method, which returns only the next token's likeliest candidates.

    logits = decoder(tokens, positions)      ->      scores, ids = topk(logits[0, -1], 64)

It shares the decoder's weights. Its caches are its own, so the decoder's method is unchanged.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_structure

from vkq.backend.frontend.partition import Partition
from vkq.backend.frontend.registry import name_of
from vkq.partitioner.whole_program import as_in_edge_dialect, fold

# More than the `top_k` that generation configs usually have, and few enough to sort at once.
_MOST_CANDIDATES = 64
# Which argument is the size of the blocks that share a scale.
_BLOCK_POSITIONS = {
    "torchao.choose_qparams_affine": 2,
    "torchao.quantize_affine": 1,
    "torchao.dequantize_affine": 1,
}

_aten = torch.ops.aten


def folded_candidates(program: ExportedProgram, decoder: Partition) -> ExportedProgram:
    """Takes what `sole_partition` gives for the decoder, and returns a program as `fold` does."""
    partition = _copy_of(decoder)
    graph, (logits,) = partition.module.graph, partition.outputs
    count = min(_MOST_CANDIDATES, logits.meta["val"].shape[-1])
    with graph.inserting_before(graph.output_node()):
        last = _LastToken(graph).of(logits, through=_is_part_of_head)
        best = _add(graph, _aten.topk.default, _add(graph, _aten.view.default, last, [-1]), count)
        results = [_add(graph, operator.getitem, best, index) for index in range(2)]
    updates = [buffer.updated for buffer in partition.buffers.values()]
    graph.output_node().args = ((*updates, *results),)
    as_in_edge_dialect(graph)

    folded = fold(program, replace(partition, outputs=results))
    root = folded.module_call_graph[0]
    assert root.signature is not None
    as_pair = replace(root.signature, out_spec=tree_structure((0, 0)))
    folded.module_call_graph[0] = ModuleCallEntry(root.fqn, as_pair)
    return folded


class _LastToken:
    """Computes tensors of [1, tokens, ...] again, for the last token alone.

    That spares the head its work for a prompt's other tokens.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Node, Node] = {}

    def of(self, node: Node, through: Callable[[Node], bool]) -> Node:
        """`through` tells the nodes that are run again on one token. Any other's result is cut."""
        if not _varying_dimensions(node):
            return node
        if node not in self._known:
            sources_suit = all(_varying_dimensions(each) <= {1} for each in node.all_input_nodes)
            if through(node) and sources_suit and _varying_dimensions(node) == {1}:
                self._known[node] = self._again(node, through)
            else:
                self._known[node] = _add(self._graph, _aten.slice.Tensor, node, 1, -1)
        return self._known[node]

    def _again(self, node: Node, through: Callable[[Node], bool]) -> Node:
        through = _is_quantization if name_of(node) == "aten.linear" else through
        args, kwargs = map_arg((node.args, node.kwargs), lambda each: self.of(each, through))
        return _add(self._graph, node.target, *args, **kwargs)


def _is_part_of_head(node: Node) -> bool:
    """That is its linear layer, and any scaling or soft cap after it."""
    return name_of(node) == "aten.linear" or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _is_quantization(node: Node) -> bool:
    """Of the head's input, with a scale for each token."""
    if node.target is operator.getitem:
        return _is_quantization(node.all_input_nodes[0])
    block_position = _BLOCK_POSITIONS.get(name_of(node))
    block: Any = None if block_position is None else node.args[block_position]
    return block is not None and block[:2] == [1, 1]


def _varying_dimensions(node: Node) -> set[int]:
    """A size, such as the number of tokens itself, counts as dimension -1."""
    found: set[int] = set()
    for traced in tree_leaves(node.meta["val"]):
        sizes = enumerate(traced.shape) if isinstance(traced, torch.Tensor) else [(-1, traced)]
        found |= {dimension for dimension, size in sizes if free_symbols(size)}
    return found


def _add(graph: Graph, function: Any, *args: Any, **kwargs: Any) -> Node:
    node = graph.call_function(function, args, kwargs)
    traced_args, traced_kwargs = map_arg((args, kwargs), lambda each: each.meta["val"])
    node.meta["val"] = function(*traced_args, **traced_kwargs)
    return node


def _copy_of(partition: Partition) -> Partition:
    """Its buffers are other tensors, since methods that hold the same one would share it."""
    graph = Graph()
    new: dict[Node, Node] = {}
    for node in partition.module.graph.nodes:
        new[node] = graph.node_copy(node, new.__getitem__)
        new[node].name = node.name
    buffers = {
        new[node]: replace(buffer, initial=buffer.initial.clone(), updated=new[buffer.updated])
        for node, buffer in partition.buffers.items()
    }
    return Partition(
        GraphModule(partition.module, graph),
        inputs=[new[node] for node in partition.inputs],
        outputs=[new[node] for node in partition.outputs],
        constants={new[node]: tensor for node, tensor in partition.constants.items()},
        buffers=buffers,
        names={new[node]: name for node, name in partition.names.items()},
    )
