"""What one delegate is to compute, as the importer reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

# The key in a node's `meta` under which it has the Partition that it stands for.
FOLDED = "vkq_folded"


@dataclass(frozen=True)
class Buffer:
    """One that the delegate keeps from call to call."""

    name: str
    initial: torch.Tensor
    updated: Node  # the buffer's own placeholder, if only other methods write it
    shared_name: str | None = None  # by which other methods find it


@dataclass(frozen=True, eq=False)
class Partition:
    module: GraphModule
    inputs: list[Node]  # in the order of the delegate's arguments, as are the outputs
    outputs: list[Node]
    constants: dict[Node, torch.Tensor]
    buffers: dict[Node, Buffer]
    names: dict[Node, str]  # of the constants, in the model

    def placeholders(self, inputs: Sequence[Any]) -> dict[Node, Any]:
        """Their values in a first call. One that nothing reads has None."""
        unread = dict.fromkeys(self.module.graph.find_nodes(op="placeholder"))
        initial = {node: buffer.initial for node, buffer in self.buffers.items()}
        return unread | self.constants | initial | dict(zip(self.inputs, inputs, strict=True))

    def __deepcopy__(self, _memo: object) -> "Partition":
        return self  # ExecuTorch copies nodes with their `meta`, and nothing changes a partition


def partition_of(program: ExportedProgram) -> Partition:
    """Returns the work of a program that is all for one delegate."""
    tensors = {**program.state_dict, **program.constants}
    targets = {spec.arg.name: spec.target or "" for spec in program.graph_signature.input_specs}
    mutated = program.graph_signature.buffers_to_mutate
    results = program.graph.output_node().args[0]
    updates = {mutated[n.name]: n for n in results if isinstance(n, Node) and n.name in mutated}
    outputs = [node for node in results if node not in updates.values()]
    partition = Partition(program.graph_module, [], outputs, {}, {}, {})
    for node in program.graph.find_nodes(op="placeholder"):
        target = targets[node.name]
        if target in updates:
            partition.buffers[node] = Buffer(target, tensors[target], updates[target])
        elif isinstance(tensors.get(target), torch.Tensor):
            partition.constants[node], partition.names[node] = tensors[target], target
        else:
            partition.inputs.append(node)
    return _unfolded(partition)


def _unfolded(outer: Partition) -> Partition:
    """A program may have been folded into one call. See partitioner/whole_program.py."""
    calls = (node for node in outer.module.graph.nodes if node.op == "call_function")
    call = next(calls, None)
    if call is None or FOLDED not in call.meta:
        return outer
    inner: Partition = call.meta[FOLDED]
    inputs = dict(zip(call.all_input_nodes, inner.inputs, strict=True))
    positions: list[int] = [part.args[1] for part in outer.outputs]  # type: ignore[misc]
    return replace(
        inner,
        inputs=[inputs[node] for node in outer.inputs],
        outputs=[inner.outputs[position] for position in positions],
    )
