"""Puts a delegate's inputs, constants and results into the forms that they have at its boundary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from executorch.exir.tensor import dim_order_from_stride

from vkq.backend.frontend.complex_numbers import Complex
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.ir.formats import format_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.ir.views import select, unsqueeze
from vkq.backend.operations.assembly import Concatenate
from vkq.backend.operations.layouts import materialize


def dim_order_of(traced: torch.Tensor) -> tuple[int, ...]:
    if traced.is_contiguous() or any(isinstance(s, int) and s == 0 for s in traced.stride()):
        return tuple(range(traced.dim()))
    return tuple(dim_order_from_stride(traced.stride()))


def add_input(graph: Graph, name: str, shape: Sequence[Size], traced: torch.Tensor) -> Any:
    if not traced.is_complex():
        return graph.input(name, shape, traced.dtype, dim_order_of(traced))
    pairs = graph.input(name, [*shape, 2], torch.float32, _order_of_pairs(traced))
    graph.inputs[-1] = replace(graph.inputs[-1], is_complex=True)
    return Complex(select(pairs, -1, 0), select(pairs, -1, 1))


def as_constant(tensor: torch.Tensor) -> Any:
    if tensor.is_complex():
        whole = tensor.resolve_conj()
        return Complex(whole.real, whole.imag).map(lambda part: constant(part.float()))
    return constant(tensor, sorted(range(tensor.dim()), key=lambda d: -tensor.stride()[d]))


def add_output(graph: Graph, name: str, result: Any, traced: Any) -> None:
    if isinstance(result, Complex):
        _add_complex_output(graph, name, result, traced)
    elif isinstance(result, Value):
        _add_tensor_output(graph, name, result, traced)
    else:
        graph.output(name, result)


def _add_tensor_output(graph: Graph, name: str, result: Value, traced: torch.Tensor) -> None:
    if result.rank != traced.dim():
        raise Unsupported("its traced result has another rank than eager gives")
    order = dim_order_of(traced)
    result = cast(graph, result, traced.dtype)
    ready = result.format == format_of(traced.dtype) and result.storage.data is None
    ready &= all(result.storage is not state.value.storage for state in graph.states)
    if not (ready and result.has_order(order)):
        result = materialize(graph, result, order)
    graph.output(name, result, order)


def _add_complex_output(
    graph: Graph, name: str, result: Complex[Value], traced: torch.Tensor
) -> None:
    order, shape = _order_of_pairs(traced), result.real.shape
    parts = unsqueeze(result.real, -1), unsqueeze(result.imag, -1)
    pairs = empty([*shape, 2], torch.float32, order)
    graph.output(name, graph.compute(Concatenate(parts, (1, 1), len(shape)), pairs), order)
    graph.outputs[-1] = replace(graph.outputs[-1], is_complex=True)


def _order_of_pairs(traced: torch.Tensor) -> tuple[int, ...]:
    if traced.dtype != torch.complex64:
        raise Unsupported(f"the dtype {traced.dtype} is not supported")
    return (*dim_order_of(traced), traced.dim())
