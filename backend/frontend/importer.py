"""Lowers the nodes of an exported program into a graph."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from executorch.exir.tensor import get_scalar_type
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map_only, tree_unflatten

from vkq.backend.codegen.binding import is_large
from vkq.backend.frontend import boundary
from vkq.backend.frontend.complex_numbers import holds_complex
from vkq.backend.frontend.computed_weights.chains import ComputedWeights, is_transposed
from vkq.backend.frontend.computed_weights.codes import as_codes
from vkq.backend.frontend.computed_weights.factoring import factored_weight
from vkq.backend.frontend.expansion import expand
from vkq.backend.frontend.folding import folded
from vkq.backend.frontend.huge_doubles import HugeDoubles
from vkq.backend.frontend.lowerings.casts import cast, rounded
from vkq.backend.frontend.partition import Buffer, Partition
from vkq.backend.frontend.registry import (
    all_decompositions,
    all_lowerings,
    call_of,
    is_assertion,
    is_stepwise,
    name_of,
)
from vkq.backend.frontend.symbols import Symbols
from vkq.backend.ir.graph import Graph, State
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.reals import Real, real
from vkq.backend.ir.refusal import TooWide, Unsupported
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.layouts import in_order, materialize

_READERS_OF_REALS = {
    *("add", "sub", "mul", "div", "remainder", "fmod", "pow", "clamp", "hardtanh"),
    *("eq", "ne", "lt", "le", "gt", "ge", "full", "full_like", "scalar_tensor"),
}


def bind_arguments(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Every argument of the operator's schema, in order."""
    if not hasattr(target, "_schema"):
        return list(args)
    rest = target._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, _default(each)) for each in rest)]


def _default(argument: Any) -> Any:
    value = argument.default_value  # a dtype comes as its number
    is_dtype = value is not None and "ScalarType" in str(argument.real_type)
    return get_scalar_type(value) if is_dtype else value


def import_partition(partition: Partition, *, copies_large_views: bool = False) -> "Importer":
    importer = Importer(copies_large_views=copies_large_views)
    for node in partition.inputs:
        importer.add_input(node)
    importer.symbols.solve_for_roots()
    importer.symbols.check_derived_sizes()
    weights = ComputedWeights(partition.module.graph, partition.constants)
    for node, tensor in partition.constants.items():
        if node not in weights.inner_nodes:
            importer.add_constant(node, tensor)
    for node, buffer in partition.buffers.items():
        importer.add_state(node, buffer)
    for node in partition.module.graph.nodes:
        if node in weights.chains:
            importer.add_weight(node, weights.chains[node], partition.constants)
        elif node.op == "call_function" and not (is_assertion(node) or node in weights.inner_nodes):
            importer.lower(node)
    for buffer in partition.buffers.values():
        importer.update_state(buffer.updated, buffer.name)
    for node in partition.outputs:
        importer.add_output(node)
    return importer


class Importer:
    """With `copies_large_views`, a node gets each operand over 128 MiB dense, as in its dry run."""

    def __init__(self, *, copies_large_views: bool = False) -> None:
        self._copies_large_views = copies_large_views
        self.graph = Graph()
        self.symbols = Symbols(self.graph)
        self.results: dict[Node, Any] = {}
        self._huge_doubles = HugeDoubles(self.graph)

    def add_input(self, node: Node) -> None:
        self._huge_doubles.note_given(node)
        traced = node.meta.get("val")
        if isinstance(traced, torch.Tensor):
            shape = self.symbols.input_shape(node.name, traced.shape)
            self.results[node] = boundary.add_input(self.graph, node.name, shape, traced)
        elif isinstance(traced, int | torch.SymInt) and not isinstance(traced, bool):
            self.results[node] = self.symbols.input_integer(node.name, traced)
        elif isinstance(traced, torch.SymFloat):  # only in a dry run: none crosses a boundary
            self.results[node] = real(self.graph.input_integer(node.name, 1, 2))
        else:
            raise Unsupported(f"its argument '{node.name}' is neither a tensor nor an integer")

    def add_constant(self, node: Node, tensor: torch.Tensor) -> None:
        self._huge_doubles.note_given(node, tensor)
        self.results[node] = boundary.as_constant(tensor)

    def add_state(self, node: Node, buffer: Buffer) -> None:
        self._huge_doubles.note_given(node)
        initial = buffer.initial.detach()
        self.results[node] = value = empty(initial.shape, initial.dtype)
        self.graph.states.append(State(buffer.name, value, initial, shared_name=buffer.shared_name))

    def add_weight(
        self, node: Node, chain: Sequence[Node], constants: Mapping[Node, torch.Tensor]
    ) -> None:
        """Keeps it as codes if it is made of some, and otherwise lowers its nodes if it can."""
        self.graph.origin = _origin_of(node)
        weight = factored_weight(chain, constants)
        if coded := as_codes(self.graph, weight, is_transposed(node)):
            self.results[node] = coded
            return
        try:
            for each in (each for each in chain if each not in self.results):
                if each in constants:
                    self.add_constant(each, constants[each])
                else:
                    self.lower(each)
        except Unsupported:
            self.add_constant(node, weight.values)

    def lower(self, node: Node) -> None:
        self.graph.origin = _origin_of(node)
        operands = self._huge_doubles.operands_of(node, self.results)
        result = self._result_of(node, operands)
        self.results[node] = self._huge_doubles.result_of(node, operands, result)

    def _result_of(self, node: Node, results: Mapping[Node, Any]) -> Any:
        """`results` has those of the node's sources, in the partition or in a decomposition."""
        if node.target is operator.getitem:
            source, index = node.args
            return results[source][index]  # type: ignore[index]
        if is_stepwise(node):
            operands = {each: results[each] for each in node.all_input_nodes}
            results = tree_map_only(Value, partial(rounded, self.graph), operands)
        traced = node.meta.get("val")
        if holds_complex([traced, *(each.meta.get("val") for each in node.all_input_nodes)]):
            refusal = Unsupported("vkq has no lowering for it on complex numbers")
            return self._decomposed(node, results, refusal, of_complex=True)
        try:
            result = self._lowered(node, results)
        except TooWide:
            raise
        except Unsupported as refusal:
            result = self._decomposed(node, results, refusal)
        if isinstance(traced, torch.SymInt):
            return self.symbols.define(traced, result)
        if isinstance(result, Value) and not self._is_state(result):
            target, args, kwargs = call_of(node)
            return folded(target, map_arg((args, kwargs), results.__getitem__), result)
        return result

    def _is_state(self, value: Value) -> bool:
        return any(value.storage is each.value.storage for each in self.graph.states)

    def _lowered(self, node: Node, results: Mapping[Node, Any]) -> Any:
        lowering, traced = all_lowerings().get(name_of(node)), node.meta.get("val")
        if lowering is None:
            raise Unsupported(f"vkq has no lowering for this form of {name_of(node)}")
        self.graph.traced_shape = self.symbols.shape(
            traced[0] if isinstance(traced, tuple | list) and traced else traced
        )
        arguments: Any = map_arg(
            bind_arguments(*call_of(node)), lambda each: self._operand(each, results[each])
        )
        if any(isinstance(each, Real) for each in arguments) and not _takes_reals(node):
            raise Unsupported("a float that follows from sizes can only be an elementwise operand")
        result = lowering(self.graph, *arguments)
        for index in _used_parts(node) if isinstance(result, tuple) else ():
            if result[index] is None:
                raise Unsupported(f"its result {index} is used, which vkq does not compute")
        return result

    def _operand(self, node: Node, operand: Any) -> Any:
        if self._copies_large_views and isinstance(operand, Value) and is_large(operand):
            return in_order(self.graph, operand, boundary.dim_order_of(node.meta["val"]))
        return operand

    def _decomposed(
        self,
        node: Node,
        results: Mapping[Node, Any],
        refusal: Unsupported,
        of_complex: bool = False,
    ) -> Any:
        """Raises `refusal` if no decomposition takes the node."""
        decomposition = all_decompositions(of_complex=of_complex).get(name_of(node))
        expansion = decomposition and expand(node, decomposition, bind_arguments(*call_of(node)))
        if not expansion:
            raise refusal
        graph = expansion.module.graph
        operands = tree_leaves([results[each] for each in node.all_input_nodes])
        widened = tree_map_only(Value, self._in_float32, operands)
        inner = dict(zip(graph.find_nodes(op="placeholder"), widened, strict=True))
        for each in graph.nodes:
            if each.op == "get_attr":
                inner[each] = boundary.as_constant(getattr(expansion.module, each.target))
            elif each.op == "call_function" and not is_assertion(each):
                inner[each] = self._result_of(each, inner)
        leaves: Any = map_arg(graph.output_node().args[0], inner.__getitem__)
        return self._as_traced(tree_unflatten(leaves, expansion.structure), node.meta["val"])

    def _in_float32(self, value: Value) -> Value:
        return cast(self.graph, value, torch.float32) if value.dtype.is_floating_point else value

    def _as_traced(self, result: Any, traced: Any) -> Any:
        """In the node's own dtypes, and with its sizes in PyTorch's terms."""
        if isinstance(result, tuple | list):
            return tuple(map(self._as_traced, result, traced))
        if not isinstance(result, Value):
            return result
        self.graph.traced_shape = self.symbols.shape(traced)
        settled = result.view(self.graph.settle(result.shape), result.strides)
        return cast(self.graph, settled, traced.dtype)

    def update_state(self, node: Node, name: str) -> None:
        state = next(state for state in self.graph.states if state.name == name)
        updated = self.results[node]
        if self._is_state(updated) and updated is not state.value:
            updated = materialize(self.graph, updated)  # that state may be overwritten first
        state.updated = updated

    def add_output(self, node: Node) -> None:
        self.graph.origin = _origin_of(node)
        result = self._huge_doubles.with_true_size(node, self.results[node])
        traced = node.meta["val"]
        if isinstance(result, Real):  # only in a dry run
            return
        if not isinstance(result, tuple):
            boundary.add_output(self.graph, node.name, result, traced)
            return
        for index in _used_parts(node):
            boundary.add_output(self.graph, node.name, result[index], traced[index])


def _takes_reals(node: Node) -> bool:
    is_arithmetic_on_numbers = "." not in name_of(node)
    return is_arithmetic_on_numbers or name_of(node).split(".")[1] in _READERS_OF_REALS


def _origin_of(node: Node) -> Origin:
    handle, name = node.meta.get("debug_handle"), name_of(node)
    # PT2E's conversions have the handle of the operator before them, and may run with the next one.
    is_borrowed = "quantize_" in name and any(
        each.meta.get("debug_handle") == handle for each in node.all_input_nodes
    )
    handles = () if handle is None or is_borrowed else (handle,)
    return Origin(node.name, handles, ((node.name, name),))


def _used_parts(node: Node) -> list[Any]:
    """Of a node with several results."""
    used: set[Any] = {user.args[1] for user in node.users if user.users}
    return sorted(used)
