"""Edits a functionalized program, so that a delegate can keep its buffers and a reset finds all."""

from typing import Any

import torch
from executorch.backends.transforms.utils import create_constant_placeholder
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.fx import Node
from torch.fx.node import map_arg

from vkq.backend.frontend.registry import name_of

_aten = torch.ops.aten


def separate_updates_from_results(program: ExportedProgram) -> None:
    """Gives each buffer's new value a node of its own, which reads the buffer and has no reader.

    ExecuTorch hands a buffer to a delegate only then. A buffer that is returned gets a node too:

        return (new, buffer), with buffer := new    ->    return (new, clone(buffer)),
                                                              with buffer := copy(buffer, new)
    """
    output, buffers = program.graph.output_node(), _buffers(program)
    results = list(output.args[0])
    given = tuple(results)
    for i, spec in enumerate(program.graph_signature.output_specs):
        result = results[i]
        if spec.kind == OutputKind.BUFFER_MUTATION:
            buffer = buffers[spec.target or ""]
            has_other_readers = len(result.users) > 1 or given.count(result) > 1
            if has_other_readers or not buffer.users or result.op == "placeholder":
                results[i] = _call_before(output, _aten.copy.default, buffer, result, like=result)
        elif result in buffers.values():
            results[i] = _call_before(output, _aten.clone.default, result, like=result)
        if results[i] is not result:
            spec.arg = TensorArgument(results[i].name)
    output.args = (tuple(results),)
    program.graph_module.recompile()


def follow_resets(program: ExportedProgram) -> None:
    """Lets a reset reach a buffer that ExecuTorch holds, of which the runtime knows nothing.

        reader(buffer)    ->    reader(where(was_reset("buffer"), first_value, buffer))

    For a buffer that a delegate keeps, this compiles to nothing.
    """
    tensors, buffers = {**program.state_dict, **program.constants}, _buffers(program)
    first_call = next(node for node in program.graph.nodes if node.op != "placeholder")
    for name in program.graph_signature.buffers_to_mutate.values():
        buffer = buffers[name]
        readers = list(buffer.users)
        first_value = _first_value(program, buffer, tensors[name])
        was_reset = _call_before(first_call, torch.ops.vkq.was_reset.default, name, like=buffer)
        present = _call_before(
            first_call, _aten.where.self, was_reset, first_value, buffer, like=buffer
        )
        for reader in readers:
            reader.replace_input_with(buffer, present)
    program.graph_module.recompile()


def follows_a_reset(node: Node) -> bool:
    """Whether it is the `where` that `follow_resets` puts before a buffer's readers."""
    return (
        name_of(node) == "aten.where.self" and name_of(node.all_input_nodes[0]) == "vkq.was_reset"
    )


def _buffers(program: ExportedProgram) -> dict[str, Node]:
    names = program.graph_signature.inputs_to_buffers
    placeholders = program.graph.find_nodes(op="placeholder")
    return {names[node.name]: node for node in placeholders if node.name in names}


def _first_value(program: ExportedProgram, buffer: Node, tensor: torch.Tensor) -> Node:
    data = tensor.detach().clone() if tensor.any() else tensor.new_zeros([])
    with program.graph.inserting_before(buffer):
        name = f"{buffer.name}_at_first"
        kind = InputKind.CONSTANT_TENSOR
        node: Node = create_constant_placeholder(program, program.graph, name, kind, data)
    return node


def _call_before(place: Node, operator: Any, *args: Any, like: Node) -> Node:
    with place.graph.inserting_before(place):
        call = place.graph.call_function(operator, args)
    with like.meta["val"].fake_mode:
        call.meta["val"] = operator(*map_arg(args, lambda node: node.meta["val"]))
    return call
