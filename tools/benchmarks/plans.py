"""Plans that run without ExecuTorch, to time kernels apart from the copies around them."""

from collections.abc import Sequence
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, to_edge

from tools.benchmarks.measure import Timer
from vkq import VkqPartitioner
from vkq.backend.codegen.dispatch import launch
from vkq.backend.codegen.plan import Choice, Plan
from vkq.backend.frontend.partition import partition_of
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import empty
from vkq.backend.preprocess import compile_partition
from vkq.backend.standalone import LoadedPlan


def model_plan(model: torch.nn.Module, args: Sequence[Any]) -> LoadedPlan:
    program = torch.export.export(model, tuple(args))
    program = VkqPartitioner().transform_for_pre_decomposition(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    _, plan = compile_partition(partition_of(edge.exported_program()))
    return _called(plan, args)


def copy_plan(x: torch.Tensor, workgroup: int = 128) -> LoadedPlan:
    graph = Graph()
    source, target = graph.input("x", x.shape, x.dtype), empty(x.shape, x.dtype)
    quads = x.nbytes // 16
    arguments = {"source": source, "target": target, "quad_count": quads}
    dispatch = launch("copy", arguments, threads=quads, workgroup=workgroup, cost=x.numel())  # type: ignore[arg-type]
    graph.output("y", target)
    plan = Plan.around(graph)
    plan.add_step(graph.origin, [Choice([dispatch])])
    return _called(plan, [x])


def empty_plan() -> LoadedPlan:
    return _called(Plan.around(Graph()), [])


def _called(plan: Plan, args: Sequence[Any]) -> LoadedPlan:
    loaded = LoadedPlan(plan)
    loaded(*args)
    return loaded


def device_timer(plan: LoadedPlan) -> Timer:
    def timer() -> float:
        plan.repeat()
        return plan.device_seconds()

    return timer
