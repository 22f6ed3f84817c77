"""Makes `as_strided` independent of memory, while the trace still knows eager's strides.

It addresses the storage behind its operand. ExecuTorch turns every view into a dense copy, so that
storage is spelled out:

    as_strided(x.T[1:], size, stride)    ->    as_strided(x.view(-1), size, stride, offset=1)
"""

import operator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

_aten = torch.ops.aten


def flatten_strided_operands(program: ExportedProgram) -> None:
    """Of a functional program."""
    targets = _aten.as_strided.default, _aten.as_strided_copy.default
    nodes = [node for node in program.graph.nodes if node.target in targets]
    for node in nodes:
        arguments: list[Any] = [*node.args, None]
        operand, size, stride, offset = arguments[:4]
        base = _owner_of_memory(operand)
        given, owned = operand.meta["val"], base.meta["val"]
        if offset is None:
            offset = given.storage_offset()
        if not _only_marks_a_layout(node) and isinstance(offset, int):
            order = _memory_order(owned)
            in_order = _call_before(node, _aten.permute.default, base, order)
            flat = _call_before(node, _aten.view.default, in_order, [-1])
            node.args = (flat, size, stride, offset - owned.storage_offset())
    if nodes:
        program.graph_module.recompile()


def _memory_order(traced: torch.Tensor) -> list[int]:
    return list(range(traced.dim()) if traced.is_contiguous() else traced.dim_order())


def _only_marks_a_layout(node: Node) -> bool:
    """As PyTorch's pooling does for a [N, C, 1, 1]. Its lowering knows that form."""
    given, result = node.all_input_nodes[0].meta["val"], node.meta["val"]
    return given.dim() == 4 and str(given.shape) == str(result.shape) and given.shape[2:] == (1, 1)


def _owner_of_memory(node: Any) -> Node:
    source = node.args[0] if node.target is operator.getitem else node
    is_view = getattr(source.target, "is_view", False)
    owner: Node = _owner_of_memory(source.args[0]) if is_view else node
    return owner


def _call_before(node: Node, target: Any, operand: Node, argument: list[int]) -> Node:
    with node.graph.inserting_before(node):
        added = node.graph.call_function(target, (operand, argument))
    traced = operand.meta["val"]
    if target is _aten.view.default:
        traced = traced.contiguous()
    added.meta = {**node.meta, "val": target(traced, argument)}
    return added
