"""Lowers the nodes of an exported program into a graph."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from executorch.exir.tensor import dim_order_from_stride, get_scalar_type
from torch.fx import Node
from torch.fx.node import map_arg

from vkq.backend.codegen.binding import is_large
from vkq.backend.frontend.folding import folded
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.partition import Buffer, Partition
from vkq.backend.frontend.registry import (
    all_lowerings,
    call_of,
    is_assertion,
    name_of,
    operator_name,
)
from vkq.backend.frontend.symbols import Symbols
from vkq.backend.ir.formats import format_of
from vkq.backend.ir.graph import Graph, State
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.operations.layouts import in_order, materialize


def dim_order_of(traced: torch.Tensor) -> tuple[int, ...]:
    if traced.is_contiguous() or any(isinstance(s, int) and s == 0 for s in traced.stride()):
        return tuple(range(traced.dim()))
    return tuple(dim_order_from_stride(traced.stride()))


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
    importer.symbols.check_derived_sizes()
    for node, tensor in partition.constants.items():
        importer.add_constant(node, tensor)
    for node, buffer in partition.buffers.items():
        importer.add_state(node, buffer)
    for node in partition.module.graph.nodes:
        if node.op == "call_function" and not is_assertion(node):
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

    def add_input(self, node: Node) -> None:
        traced = node.meta.get("val")
        if isinstance(traced, torch.Tensor):
            shape = self.symbols.input_shape(node.name, traced.shape)
            order = dim_order_of(traced)
            self.results[node] = self.graph.input(node.name, shape, traced.dtype, order)
        elif isinstance(traced, int | torch.SymInt) and not isinstance(traced, bool):
            self.results[node] = self.symbols.input_integer(node.name, traced)
        else:
            raise Unsupported(f"its argument '{node.name}' is neither a tensor nor an integer")

    def add_constant(self, node: Node, tensor: torch.Tensor) -> None:
        order = sorted(range(tensor.dim()), key=lambda d: -tensor.stride()[d])
        self.results[node] = constant(tensor, order)

    def add_state(self, node: Node, buffer: Buffer) -> None:
        initial = buffer.initial.detach()
        self.results[node] = value = empty(initial.shape, initial.dtype)
        self.graph.states.append(State(buffer.name, value, initial, is_shared=buffer.is_shared))

    def lower(self, node: Node) -> None:
        if node.target is operator.getitem:
            source, index = node.args
            self.results[node] = self.results[source][index]  # type: ignore[index]
            return
        handle, traced = node.meta.get("debug_handle"), node.meta.get("val")
        handles = () if handle is None else (handle,)
        self.graph.origin = Origin(node.name, handles, ((node.name, name_of(node)),))
        self.graph.traced_shape = self.symbols.shape(
            traced[0] if isinstance(traced, tuple | list) and traced else traced
        )
        target, args, kwargs = call_of(node)
        arguments: Any = map_arg(bind_arguments(target, args, kwargs), self._operand)
        result = all_lowerings()[operator_name(target)](self.graph, *arguments)
        if isinstance(traced, torch.SymInt):
            result = self.symbols.define(traced, result)
        elif isinstance(result, Value):
            result = folded(target, map_arg((args, kwargs), self.results.__getitem__), result)
        self.results[node] = result

    def _operand(self, node: Node) -> Any:
        operand = self.results[node]
        if self._copies_large_views and isinstance(operand, Value) and is_large(operand):
            return in_order(self.graph, operand, dim_order_of(node.meta["val"]))
        return operand

    def update_state(self, node: Node, name: str) -> None:
        state = next(state for state in self.graph.states if state.name == name)
        updated = self.results[node]
        is_in_a_state = any(updated.storage is each.value.storage for each in self.graph.states)
        if is_in_a_state and updated is not state.value:
            updated = materialize(self.graph, updated)  # that state may be overwritten first
        state.updated = updated

    def add_output(self, node: Node) -> None:
        result, traced = self.results[node], node.meta["val"]
        if not isinstance(result, tuple):
            self._add_output(node.name, result, traced)
            return
        used: set[Any] = {user.args[1] for user in node.users if user.users}
        for index in sorted(used):
            if result[index] is None:
                raise Unsupported(f"its result {index} is used, which vkq does not compute")
            self._add_output(node.name, result[index], traced[index])

    def _add_output(self, name: str, result: Any, traced: Any) -> None:
        if not isinstance(result, Value):
            self.graph.output(name, result)
            return
        if result.rank != traced.dim():
            raise Unsupported("its traced result has another rank than eager gives")
        order = dim_order_of(traced)
        result = cast(self.graph, result, traced.dtype)
        ready = result.format == format_of(traced.dtype) and result.storage.data is None
        ready &= all(result.storage is not state.value.storage for state in self.graph.states)
        if not (ready and result.has_order(order)):
            result = materialize(self.graph, result, order)
        self.graph.output(name, result, order)
