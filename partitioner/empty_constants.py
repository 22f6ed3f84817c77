"""Computes a program's empty tensors, instead of storing them.

ExecuTorch cannot load a file whose only stored constants have no elements, such as the
`torch.tensor([])` with which transformers starts a cache.
"""

import torch
from executorch.backends.transforms.utils import delete_constant_placeholder
from torch.export import ExportedProgram


def compute_empty_constants(program: ExportedProgram) -> None:
    graph, signature = program.graph, program.graph_signature
    mutated = set(signature.buffers_to_mutate.values())
    stored = {
        spec.arg.name for spec in signature.input_specs if spec.target not in (None, *mutated)
    }
    placeholders = graph.find_nodes(op="placeholder")
    first_step = placeholders[-1].next if placeholders else None
    for node in placeholders:
        traced = node.meta.get("val")
        if node.name not in stored or not isinstance(traced, torch.Tensor) or traced.numel():
            continue
        with graph.inserting_before(first_step):
            shape, settings = [*traced.shape], {"dtype": traced.dtype}
            empty = graph.call_function(torch.ops.aten.zeros.default, (shape,), settings)
        empty.meta["val"] = traced
        node.replace_all_uses_with(empty)
        delete_constant_placeholder(program, node)
        program.graph_module.recompile()
