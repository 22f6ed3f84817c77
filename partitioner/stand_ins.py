"""Keeps operators from being decomposed, by swapping in opaque twins.

`ops_to_not_decompose` is not enough: any second partitioner decomposes what the first has kept.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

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


def keep_whole(program: ExportedProgram, also: Collection[str] = ()) -> None:
    """Edits the program. An operator that would be refused whole is left to be decomposed."""
    trials = Trials()
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            for node in module.graph.nodes:
                name = operator_name(node.target)
                if (is_kept_whole(name) or name in also) and trials.objection(node) is None:
                    node.target = _stand_in(node.target)
            module.recompile()
