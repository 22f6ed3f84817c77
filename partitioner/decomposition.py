"""Decomposes a program in one trace, where ExecuTorch would take two."""

from functools import partial
from typing import Any

import torch
from executorch.exir.tracer import _default_decomposition_table
from torch.export import ExportedProgram

from vkq._errors import unsupported_release
from vkq.partitioner.assertions import keep_assertions
from vkq.partitioner.bounds import check_bounds, check_no_size_is_pinned, hold_bounds
from vkq.partitioner.buffer_updates import follow_resets, separate_updates_from_results
from vkq.partitioner.cpu_kernels import nonzero_in_one_column
from vkq.partitioner.limits import check_limits
from vkq.partitioner.stand_ins import admit_past_the_verifier
from vkq.partitioner.strided_views import flatten_strided_operands

# It is in ExecuTorch's table and yet stays in the graph, so it would always ask for a second trace.
NEVER_DECOMPOSED = (torch.ops.aten.sym_size.int,)
_DECOMPOSED = "vkq_decomposed"


def decomposed(program: ExportedProgram) -> ExportedProgram:
    check_bounds(program)
    check_no_size_is_pinned(program)
    table = _default_decomposition_table()
    table[torch.ops.aten.nonzero.default] = nonzero_in_one_column
    result: ExportedProgram = ExportedProgram.run_decompositions(program, table)
    check_limits(result.graph_module)
    check_bounds(program)
    flatten_strided_operands(result)
    keep_assertions(result)
    separate_updates_from_results(result)
    hold_bounds(result)
    return result


def decompose_when_functionalized(program: ExportedProgram) -> None:
    """ExecuTorch calls `run_decompositions({})` to functionalize, and then again with its table.

    It skips the second call if there is nothing left to do. No other partitioner loses an operator
    that it wants to keep, since the second call would be made for vkq, which keeps no
    tensor operator.
    """
    program.run_decompositions = partial(_run_decompositions, program)


def check_was_decomposed(functionalized: ExportedProgram) -> None:
    """Fails if ExecuTorch has gone another way, which would skip the checks in `decomposed`."""
    if not functionalized.graph_module.meta.get(_DECOMPOSED):
        raise unsupported_release("executorch", "it no longer functionalizes a program first")


def _run_decompositions(program: ExportedProgram, table: Any = None, **options: Any) -> Any:
    if table == {}:
        result = decomposed(program)
        follow_resets(result)
        admit_past_the_verifier(result)
        result.graph_module.meta[_DECOMPOSED] = True
        return result
    return ExportedProgram.run_decompositions(program, table, **options)
