"""Finds out which nodes lower, by lowering them."""

import warnings
from collections.abc import Collection, Sequence

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.fx.node import map_arg

from vkq.backend.compiler import compile_graph, enabled_passes
from vkq.backend.frontend.computed_weights.chains import ComputedWeights
from vkq.backend.frontend.importer import Importer
from vkq.backend.frontend.registry import is_assertion, is_known, name_of
from vkq.backend.ir.refusal import Unsupported
from vkq.partitioner.grouping import constant_nodes, is_tuple_part
from vkq.partitioner.remembered_shapes import describe_traced


class LoweringCrashed(RuntimeWarning):
    """A lowering has raised something other than a refusal, which is a bug in vkq."""


class Trials:
    """Remembers each verdict, since a model's layers repeat."""

    def __init__(self) -> None:
        self._reasons: dict[str, Unsupported | None] = {}
        enabled_passes()  # a misspelled switch is the user's error, and no lowering's crash

    def objection(self, node: Node) -> Unsupported | None:
        """Why the node does not lower alone, from its arguments' shapes and dtypes."""
        if not is_known(name_of(node)):
            return Unsupported("vkq has no lowering for this operator")
        used = [user.args[1] for user in node.users if is_tuple_part(user) and user.users]
        key = repr(
            [node.target, map_arg((node.args, node.kwargs), _describe), _describe(node), used]
        )
        if key not in self._reasons or self._reasons[key]:  # a reason names its node's arguments
            self._reasons[key] = _objection([node], ())
        return self._reasons[key]

    def refusals(
        self, graph: Graph, constants: Collection[Node], inputs: Collection[Node]
    ) -> dict[Node, Unsupported]:
        calls = (n for n in graph.nodes if n.op == "call_function" and not is_tuple_part(n))
        # Export computes these weights itself, so their nodes need no lowering.
        weights = ComputedWeights(graph, constants)
        tried = (n for n in calls if n not in weights.inner_nodes and n not in weights.chains)
        refused = {node: reason for node in tried if (reason := self.objection(node))}
        for node in graph.nodes:
            is_item = name_of(node) == "aten._local_scalar_dense" and node not in refused
            if is_item and (reason := _objection_to_item(node, inputs, refused)):
                refused[node] = reason
        # A weight too large to exist as floats can still be read by a fused kernel.
        derived = constant_nodes(graph, constants, lambda n: is_known(name_of(n)))
        for node in [n for n in refused if n not in derived and is_known(name_of(n))]:
            group = _with_sources(node, derived)
            calls_in_group = [each for each in group if each.op == "call_function"]
            private = all(set(each.users) <= set(group) for each in calls_in_group[:-1])
            if len(group) > 1 and private and _objection(calls_in_group, constants) is None:
                for each in calls_in_group:
                    refused.pop(each, None)
        return _floats_that_might_cross(graph, refused) | refused


def _floats_that_might_cross(graph: Graph, refused: Collection[Node]) -> dict[Node, Unsupported]:
    """A float that follows from sizes cannot enter or leave a delegate."""
    floats = [node for node in graph.nodes if isinstance(node.meta.get("val"), torch.SymFloat)]
    touching = [*floats, *(user for node in floats for user in node.users)]
    is_one_delegate = all(map(is_assertion, refused))
    if is_one_delegate and all(node.op == "call_function" for node in touching):
        return {}
    reason = Unsupported("floats that follow from sizes are delegated only if all the method is")
    return {node: reason for node in touching if node.op == "call_function"}


def _objection_to_item(
    node: Node, inputs: Collection[Node], refused: Collection[Node]
) -> Unsupported | None:
    """It must be a view of one of the method's own inputs, which the host has at hand."""
    chain = [node]
    while len(sources := chain[0].all_input_nodes) == 1 and sources[0].op == "call_function":
        chain.insert(0, sources[0])
    if len(sources) != 1 or sources[0] not in inputs or any(each in refused for each in chain):
        return Unsupported("its value is computed, and only an input's can be read without waiting")
    return _objection(chain, ())


def _describe(node: Node) -> str:
    return describe_traced(node.meta.get("val"))


def _with_sources(node: Node, derived: Collection[Node]) -> list[Node]:
    sources = (_with_sources(each, derived) for each in node.all_input_nodes if each in derived)
    return list(dict.fromkeys([*(each for source in sources for each in source), node]))


def _objection(nodes: Sequence[Node], constants: Collection[Node]) -> Unsupported | None:
    importer = Importer()
    arguments = dict.fromkeys(a for node in nodes for a in node.all_input_nodes if a not in nodes)
    try:
        for argument in arguments:
            if argument in constants:
                traced = argument.meta["val"]
                importer.add_constant(
                    argument, torch.empty(traced.shape, dtype=traced.dtype, device="meta")
                )
            else:
                importer.add_input(argument)
        for node in nodes:
            importer.lower(node)
        importer.add_output(nodes[-1])
        compile_graph(importer.graph)
    except Unsupported as reason:
        return reason.with_traceback(None)
    except GuardOnDataDependentSymNode:
        return Unsupported("its sizes depend on the data")
    except Exception as error:  # a case that the lowering has not foreseen must not stop an export
        cause = f"{type(error).__name__}: {error}"
        message = f"vkq crashed on {name_of(nodes[-1])}, which is a bug. Please report: {cause}"
        warnings.warn(message, LoweringCrashed, stacklevel=1)
        return Unsupported(f"vkq failed to lower it, which is a bug: {cause}")
    return None
