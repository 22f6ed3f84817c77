"""What the examples share once a model is exported."""

from collections.abc import Callable
from typing import Any

import torch
from executorch.exir import ExecutorchProgramManager
from executorch.runtime import Runtime

import vkq


def load(pte: ExecutorchProgramManager) -> Callable[..., list[Any]]:
    """Says where the program runs, and returns its method as a function."""
    plan = next(each for each in pte.executorch_program.execution_plan if each.name == "forward")
    on_cpu = ", ".join(operator.name for operator in plan.operators) or "nothing"
    print(f"{len(pte.buffer) / 1e6:.1f} MB, {len(plan.delegates)} delegate, on the CPU: {on_cpu}")
    print(f"device: {vkq.selected_device()}", flush=True)
    program = Runtime.get().load_program(pte.buffer)
    method = program.load_method("forward")
    return lambda *args, _alive=program: method.execute(list(args))


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual - expected).norm() / expected.norm())
