"""Finds the nodes that stay on the CPU, though ExecuTorch has no kernel that gets them right."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import torch
from executorch.exir import ExecutorchProgramManager
from executorch.exir.operator.convert import to_out_variant
from executorch.runtime import Runtime
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from vkq.backend.frontend.registry import call_of, name_of
from vkq.partitioner.cpu_trial import fault_on_the_cpu
from vkq.partitioner.limits import all_nodes
from vkq.partitioner.refusal import Refusal

# An operator from any other namespace is the application's, and so is its kernel.
_PYTORCH_NAMESPACES = (
    "aten",
    "prims",
    "torch_nn",
    "dim_order_ops",
    "quantized",
    "quantized_decomposed",
)
_OUR_NAMESPACES = ("torchao", "vkq", "vkq_whole")


class MissingKernels(RuntimeError):
    def __init__(self, problems: Sequence[str]) -> None:
        advice = "If your application registers its own, pass `own_kernels=True`"
        super().__init__(f"ExecuTorch has no CPU kernel for {', '.join(problems)}. {advice}")


def missing_kernels(pte: ExecutorchProgramManager) -> list[str]:
    """Returns the operators as the runtime names them, such as aten::igamma.out."""
    plans = pte.executorch_program.execution_plan
    needed = {f"{op.name}.{op.overload}".rstrip(".") for plan in plans for op in plan.operators}
    return sorted(needed - Runtime.get().operator_registry.operator_names)


def require_kernels(lowered: GraphModule, refusals: Collection[Refusal]) -> None:
    """Raises MissingKernels for an operator of PyTorch's, and warns of a custom one."""
    registered = Runtime.get().operator_registry.operator_names
    problems: dict[str, str] = {}
    custom: set[str] = set()
    for node in filter(_needs_a_kernel, all_nodes(lowered)):
        name = call_of(node)[0]._schema.name
        is_pytorchs = name.partition("::")[0] in (*_PYTORCH_NAMESPACES, *_OUR_NAMESPACES)
        is_registered = _kernel_name(node) in registered
        if not is_pytorchs:
            custom |= set() if is_registered else {name}
        elif (
            name not in problems
            and (fault := fault_on_the_cpu(node) if is_registered else "") is not None
        ):
            problems[name] = _described(f"{name} {fault}".strip(), node, refusals)
    for node in filter(_compares_floats, all_nodes(lowered)):
        problems[name_of(node)] = _described(f"{name_of(node)} of floats", node, refusals)
    if problems:
        raise MissingKernels(list(problems.values()))
    if custom:
        names = ", ".join(sorted(custom))
        warnings.warn(
            f"the .pte loads only in an application with kernels for {names}", stacklevel=2
        )


def _needs_a_kernel(node: Node) -> bool:
    """ExecuTorch itself works out sizes, and drops assertions."""
    is_operator = node.op == "call_function" and hasattr(call_of(node)[0], "_schema")
    results = tree_leaves(node.meta.get("val"))
    is_delegated = "delegation_tag" in node.meta
    return (
        is_operator and not is_delegated and any(isinstance(each, torch.Tensor) for each in results)
    )


def _compares_floats(node: Node) -> bool:
    """ExecuTorch finds the least or the greatest only of integers."""
    is_left = node.target in (torch.sym_min, torch.sym_max) and "delegation_tag" not in node.meta
    return is_left and isinstance(node.meta.get("val"), torch.SymFloat)


def _kernel_name(node: Node) -> str | None:
    """Such as aten::add.out. None if the operator has no out variant."""
    operator: Any = call_of(node)[0]
    try:
        is_edge = hasattr(operator, "to_out_variant")
        out_variant = operator.to_out_variant() if is_edge else to_out_variant(operator)[0]
    except RuntimeError:
        return None
    return str(out_variant.name())


def _described(problem: str, node: Node, refusals: Collection[Refusal]) -> str:
    """Adds why vkq left the node, and its line in the model."""
    alike = [each for each in refusals if each.operator == name_of(node)]
    refusal = next((each for each in alike if each.node == node.name), alike[0] if alike else None)
    details = "; ".join(filter(None, [refusal.reason, refusal.source])) if refusal else ""
    return f"{problem} ({details})" if details else problem
