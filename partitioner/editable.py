"""Makes a program of our own to edit. The caller's may go to other backends afterwards."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from vkq._errors import unsupported_release
from vkq.partitioner.assertions import assert_on_tensors, give_assertions_messages
from vkq.partitioner.buffer_copies import spell_out_buffer_copies
from vkq.partitioner.empty_constants import compute_empty_constants
from vkq.partitioner.result_types import return_plain_tuples
from vkq.partitioner.training_mode import refuse_training_mode
from vkq.partitioner.wide_numbers import spell_out_wide_numbers


def editable_copy(program: ExportedProgram) -> ExportedProgram:
    """It shares the tensors, and shows the operators that their subclasses and autocast call."""
    if program.graph_signature.backward_signature is None:  # or else it is meant to train
        refuse_training_mode(program.graph_module)
    program = program._update(_copy(program.graph_module), program.graph_signature)
    # ExecuTorch deletes what it hands to a delegate from these, and they are still the caller's.
    program._state_dict = {name: _unwrappable(each) for name, each in program.state_dict.items()}
    program._constants = dict(program.constants)
    if program.state_dict is not program._state_dict or program.constants is not program._constants:
        raise unsupported_release("torch", "ExportedProgram keeps its tensors elsewhere")
    return_plain_tuples(program)
    assert_on_tensors(program)
    give_assertions_messages(program)
    compute_empty_constants(program)
    spell_out_buffer_copies(program)
    spell_out_wide_numbers(program)
    tensors = [*program.state_dict.values(), *program.constants.values()]
    _refuse_block_floats(program)
    if any(map(is_traceable_wrapper_subclass, tensors)) or _has_autocast(program):
        program = program.run_decompositions({})
    return program


def _has_autocast(program: ExportedProgram) -> bool:
    """Its casts appear only in a second trace, and only before PyTorch's own operators."""
    modules = (each for each in program.graph_module.modules() if isinstance(each, GraphModule))
    nodes = (node for module in modules for node in module.graph.nodes)
    regions = (node for node in nodes if node.target is torch.ops.higher_order.wrap_with_autocast)
    return any(is_enabled for _device, _dtype, is_enabled, *_ in (each.args for each in regions))


def _refuse_block_floats(program: ExportedProgram) -> None:
    """ExecuTorch cannot trace what torchao does for a linear layer with such a weight."""
    names = program.graph_signature.inputs_to_parameters
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default):
        name = names.get(node.args[1].name, "")
        if (kind := type(program.state_dict.get(name)).__name__) in ("MXTensor", "NVFP4Tensor"):
            raise ValueError(
                f"{name} is an {kind}: export vkq.make_exportable(model), or call vkq.export"
            )


def _unwrappable(tensor: Any) -> Any:
    """transformers loads torchao's weights as trainable, which their integer codes cannot be."""
    if is_traceable_wrapper_subclass(tensor) and tensor.requires_grad:  # type: ignore[attr-defined]
        return torch.nn.Parameter(tensor, requires_grad=False)  # type: ignore[arg-type]
    return tensor


def _copy(module: GraphModule) -> GraphModule:
    graph = Graph()
    copies: dict[Node, Node] = {}
    for node in module.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].name = node.name
    clone = GraphModule(module, graph)
    clone.meta.update(module.meta)
    for name, child in clone.named_children():
        if isinstance(child, GraphModule):
            setattr(clone, name, _copy(child))
    return clone
