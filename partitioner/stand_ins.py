"""Keeps operators from being decomposed, by swapping in opaque twins.

`ops_to_not_decompose` is not enough: any second partitioner decomposes what the first has kept.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from vkq.backend.frontend.registry import STAND_IN_NAMESPACE, is_kept_whole, operator_name
from vkq.partitioner.dry_run import Trials
from vkq.partitioner.remembered_shapes import with_remembered_shapes

_library = torch.library.Library(STAND_IN_NAMESPACE, "DEF")


@cache
def _stand_in(operator: Any) -> Any:
    name = operator_name(operator).replace(".", "__")
    _library.define(f"{name}({str(operator._schema).split('(', 1)[1]}")
    _library.impl(name, operator, "CompositeExplicitAutograd")
    torch.library.register_fake(
        f"{STAND_IN_NAMESPACE}::{name}", with_remembered_shapes(operator), lib=_library
    )
    return getattr(getattr(torch.ops, STAND_IN_NAMESPACE), name).default


def keep_whole(program: ExportedProgram, also: Collection[str] = ()) -> ExportedProgram:
    """Returns a program of our own to edit. The caller's may go to other backends afterwards."""
    tensors = [*program.state_dict.values(), *program.constants.values()]
    if any(map(is_traceable_wrapper_subclass, tensors)):
        program = program.run_decompositions({})  # shows the operators that the subclasses call
    else:
        program = _with_own_graphs(program)
    # ExecuTorch deletes what it hands to a delegate from these, and they are still the caller's.
    program._state_dict, program._constants = dict(program.state_dict), dict(program.constants)
    trials = Trials()
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            for node in module.graph.nodes:
                name = operator_name(node.target)
                if (is_kept_whole(name) or name in also) and trials.objection(node) is None:
                    node.target = _stand_in(node.target)
            module.recompile()
    return program


def _with_own_graphs(program: ExportedProgram) -> ExportedProgram:
    return program._update(_copy(program.graph_module), program.graph_signature)


def _copy(module: GraphModule) -> GraphModule:
    graph = torch.fx.Graph()
    copies: dict[torch.fx.Node, torch.fx.Node] = {}
    for node in module.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].name = node.name
    clone = GraphModule(module, graph)
    clone.meta.update(module.meta)
    for name, child in clone.named_children():
        if isinstance(child, GraphModule):
            setattr(clone, name, _copy(child))
    return clone
