"""Exports one seed's program, and holds each of its calls to eager."""

import torch
from executorch.exir import EdgeCompileConfig, ExecutorchProgramManager, to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch.export import Dim, ExportedProgram

import vkq
from tools.cpu_nodes import left_on_the_cpu
from tools.random_graphs.draft import ROWS_IN_EACH_CALL
from tools.random_graphs.program import Program, ProgramModule, agree
from tools.random_graphs.rules import random_program

_TOLERANCE = 1e-3


@left_on_the_cpu("aten.atan")
def check_seed(seed: int) -> None:
    """Even seeds go through vkq.export, and odd ones through the partitioner."""
    program = random_program(seed)
    exported = _exported(program)
    try:
        pte = _with_partitioner(exported) if seed % 2 else vkq.export(exported)
        plan = pte.executorch_program.execution_plan[0]
        assert plan.delegates, "nothing was delegated"
        _check_calls(program, pte.buffer)
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error}\n{program}") from error


def _exported(program: Program) -> ExportedProgram:
    inputs = tuple(program.calls[0].values())
    rows = {0: Dim("rows", min=min(ROWS_IN_EACH_CALL), max=max(ROWS_IN_EACH_CALL))}
    shapes = ((rows,) * len(inputs),) if program.is_dynamic else None
    try:
        return torch.export.export(ProgramModule(program), inputs, dynamic_shapes=shapes)
    except (torch._dynamo.exc.UserError, AssertionError):  # the second for a bound such as 13/2
        # A line holds the size to some of its values. Only the first call is sure to suit then.
        program.calls = program.calls[:1]
        return torch.export.export(ProgramModule(program), inputs)


def _with_partitioner(exported: ExportedProgram) -> ExecutorchProgramManager:
    config = EdgeCompileConfig(_check_ir_validity=False)  # it rejects a cat of mixed dtypes
    edge = to_edge_transform_and_lower(
        exported, partitioner=[vkq.VkqPartitioner()], compile_config=config
    )
    return edge.to_executorch()


def _check_calls(program: Program, pte: bytes) -> None:
    loaded = Runtime.get().load_program(pte)
    method = loaded.load_method("forward")
    for call, (inputs, eager) in enumerate(zip(program.calls, program.in_eager(), strict=True)):
        results = method.execute(list(inputs.values()))[-len(program.outputs) :]
        for name, result in zip(program.outputs, results, strict=True):
            assert agree(result, eager[name], _TOLERANCE), f"{name} is wrong in call {call}"
