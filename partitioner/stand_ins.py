"""Swaps operators for opaque twins, which ExecuTorch neither decomposes nor rejects.

`ops_to_not_decompose` is not enough: any second partitioner decomposes what the first has kept.
"""

from collections.abc import Collection, Iterator
from functools import cache
from numbers import Number
from operator import truediv
from typing import Any

import torch
from executorch.exir.verification.verifier import EXIRATenDialectVerifier
from torch._export.verifier import SpecViolationError
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from vkq.backend.frontend.complex_numbers import holds_complex
from vkq.backend.frontend.registry import (
    STAND_IN_NAMESPACE,
    copying_form,
    is_kept_whole,
    operator_name,
)
from vkq.partitioner.dry_run import Trials
from vkq.partitioner.remembered_shapes import with_remembered_shapes

_library = torch.library.Library(STAND_IN_NAMESPACE, "DEF")


@cache
def stand_in(operator: Any) -> Any:
    """Such as vkq_whole::aten__median.dim for aten::median.dim."""
    name, signature = str(operator._schema).replace("::", "__", 1).split("(", 1)
    _library.define(f"{name}({signature}")
    _library.impl(name, operator, "CompositeExplicitAutograd")
    torch.library.register_fake(
        f"{STAND_IN_NAMESPACE}::{name}", with_remembered_shapes(operator), lib=_library
    )
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, STAND_IN_NAMESPACE), packet), overload or "default")


def keep_whole(program: ExportedProgram, also: Collection[str] = ()) -> None:
    """Edits the program. An operator that would be refused whole is left to be decomposed."""
    trials = Trials()
    for node in _calls_to_edit(program):
        name = operator_name(node.target)
        if (is_kept_whole(name) or name in also) and trials.objection(node) is None:
            node.target = stand_in(node.target)


def admit_past_the_verifier(program: ExportedProgram) -> None:
    """Edits a decomposed program, of which ExecuTorch checks each call before it partitions.

    It rejects an operator outside Core ATen, such as `cumprod`, and most with complex tensors.
    """
    _divide_sizes_by_one(program)
    trials = Trials()
    for node in _calls_to_edit(program):
        traced = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
        if _is_core(node.target) and not holds_complex(traced):
            continue
        original, node.target = node.target, _strict_form(node)
        node.target = stand_in(node.target) if trials.objection(node) is None else original


def _divide_sizes_by_one(program: ExportedProgram) -> None:
    """The verifier rejects the function that makes a float of a size, and takes a division."""
    for node in program.graph.find_nodes(op="call_function", target=torch.sym_float):
        node.target, node.args = truediv, (*node.args, 1)


def _calls_to_edit(program: ExportedProgram) -> Iterator[Node]:
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from (each for each in module.graph.nodes if _is_original(each))
            module.recompile()


def _is_original(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target.namespace != STAND_IN_NAMESPACE


def _is_core(operator: Any) -> bool:
    try:
        EXIRATenDialectVerifier().check_valid_op(copying_form(operator))
    except SpecViolationError:
        return not operator._schema.returns  # assertions are dropped before that check
    return True


def _strict_form(node: Node) -> Any:
    """A twin can be no view, and takes no number for a tensor: `z * 2` becomes mul.Scalar."""
    operator = copying_form(node.target)
    has_number = operator._schema.overload_name == "Tensor" and isinstance(node.args[-1], Number)
    return getattr(operator.overloadpacket, "Scalar", operator) if has_number else operator
