"""Keeps `buffer.copy_(source)` right through functionalization.

PyTorch drops the last such copy and takes the source itself for the buffer's new value. That loses
any broadcast or cast. And since ExecuTorch writes buffers back in turn, a source that is another
buffer may have its new value by then. So such a source is first made a tensor like the buffer:

    buffer.copy_(source)    ->    buffer.copy_(expand_copy(source.to(buffer.dtype), buffer.shape))
"""

from collections.abc import Collection

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from vkq.partitioner.remembered_shapes import describe_traced

_aten = torch.ops.aten


def spell_out_buffer_copies(program: ExportedProgram) -> None:
    graph, buffers = program.graph, program.graph_signature.inputs_to_buffers
    for copy in graph.find_nodes(op="call_function", target=_aten.copy_.default):
        target, source = copy.args[:2]
        if not isinstance(source, Node) or not _is_whole_buffer(target, buffers):
            continue
        wanted, given = target.meta["val"], source.meta["val"]
        is_alike = describe_traced(given) == describe_traced(wanted)
        if is_alike and not _is_whole_buffer(source, buffers):
            continue
        with graph.inserting_before(copy):
            if given.dtype != wanted.dtype:
                source = graph.call_function(
                    _aten._to_copy.default, (source,), {"dtype": wanted.dtype}
                )
                source.meta = {**copy.meta, "val": given.to(wanted.dtype)}
            dense = graph.call_function(_aten.expand_copy.default, (source, list(wanted.shape)))
            dense.meta = {**copy.meta, "val": wanted.new_empty(wanted.shape)}
        copy.update_arg(1, dense)
    program.graph_module.recompile()


def _is_whole_buffer(node: Node, buffers: Collection[str]) -> bool:
    """A buffer, or what `buffer.add_(1)` or `buffer.detach()` returns."""
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        return node.name in buffers
    base = node.args[0] if node.args else None
    if not isinstance(base, Node) or len(schema.returns) != 1 or not schema.returns[0].alias_info:
        return False
    is_same_view = describe_traced(node.meta["val"]) == describe_traced(base.meta.get("val"))
    return is_same_view and _is_whole_buffer(base, buffers)
