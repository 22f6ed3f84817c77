"""Finds the operators that stay on the CPU, though ExecuTorch has no kernel for them."""

import warnings
from collections.abc import Collection, Sequence

from executorch.exir import ExecutorchProgramManager
from executorch.runtime import Runtime

from vkq.partitioner.partitioner import Refusal

# An operator from any other namespace is the application's, and so is its kernel.
_PYTORCH_NAMESPACES = ("aten", "prims", "dim_order_ops", "quantized", "quantized_decomposed")


class MissingKernels(RuntimeError):
    """`operators` are named as the runtime does, such as aten::igamma.out."""

    def __init__(
        self, operators: Sequence[str], refusals: Collection[Refusal], advice: str
    ) -> None:
        self.problem = f"ExecuTorch has no CPU kernel for {_with_reasons(operators, refusals)}"
        super().__init__(f"{self.problem}. {advice}")


def missing_kernels(pte: ExecutorchProgramManager) -> list[str]:
    plans = pte.executorch_program.execution_plan
    needed = {f"{op.name}.{op.overload}".rstrip(".") for plan in plans for op in plan.operators}
    return sorted(needed - Runtime.get().operator_registry.operator_names)


def require_kernels(pte: ExecutorchProgramManager, refusals: Collection[Refusal]) -> None:
    """Fails for an operator of PyTorch's, and warns of a custom one."""
    missing = missing_kernels(pte)
    missing += sorted(
        {each.operator.replace(".", "::", 1) for each in refusals if each.fails_on_cpu}
    )
    if ours := [name for name in missing if name.partition("::")[0] in _PYTORCH_NAMESPACES]:
        advice = "If your application registers its own, pass own_kernels=True"
        raise MissingKernels(ours, refusals, advice)
    if missing:
        message = f"the .pte loads only in an application with kernels for {', '.join(missing)}"
        warnings.warn(message, stacklevel=3)


def _with_reasons(operators: Sequence[str], refusals: Collection[Refusal]) -> str:
    described = []
    for operator in operators:
        # The overloads differ: aten.igamma is refused, and aten::igamma.out would run.
        name = operator.partition(".")[0].split("::")
        refusal = next((each for each in refusals if each.operator.split(".")[:2] == name), None)
        details = [refusal.reason, refusal.source] if refusal else []
        described.append(
            f"{operator} ({'; '.join(filter(None, details))})" if details else operator
        )
    return ", ".join(described)
