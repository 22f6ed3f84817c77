"""Plans that run without ExecuTorch, to time kernels apart from the copies around them."""

from collections.abc import Sequence
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, to_edge

from benchmarks.measure import Timer
from vkq import VkqPartitioner
from vkq.backend.codegen.dispatch import launch
from vkq.backend.fusion.passes import finish
from vkq.backend.ir.builder import Choice, PlanBuilder
from vkq.backend.ir.values import empty
from vkq.backend.preprocess import lower_program
from vkq.backend.standalone import LoadedPlan


def model_plan(model: torch.nn.Module, args: Sequence[Any]) -> LoadedPlan:
    program = torch.export.export(model, tuple(args))
    program = VkqPartitioner().transform_for_pre_decomposition(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return _called(finish(lower_program(edge.exported_program()).plan), args)


def copy_plan(x: torch.Tensor, workgroup: int = 128) -> LoadedPlan:
    plan = PlanBuilder()
    source, target = plan.input("x", x.shape, x.dtype), empty(x.shape, x.dtype)
    quads = x.nbytes // 16
    arguments = {"source": source, "target": target, "quad_count": quads}
    dispatch = launch("copy", arguments, threads=quads, workgroup=workgroup, cost=x.numel())  # type: ignore[arg-type]
    plan.choose([Choice([dispatch])])
    plan.output("y", target)
    return _called(plan, [x])


def empty_plan() -> LoadedPlan:
    return _called(PlanBuilder(), [])


def _called(plan: PlanBuilder, args: Sequence[Any]) -> LoadedPlan:
    loaded = LoadedPlan(plan)
    loaded(*args)
    return loaded


def device_timer(plan: LoadedPlan) -> Timer:
    def timer() -> float:
        plan.repeat()
        return plan.device_seconds()

    return timer
