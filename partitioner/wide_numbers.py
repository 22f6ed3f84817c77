"""Keeps in view the numbers of 64-bit arithmetic that 32 bits cannot hold.

ExecuTorch makes a constant tensor of a number that stands for a tensor. A partitioner cannot see
an integer's value then. And a float becomes fp32, so finfo(float64).min is -inf, and a mask's zeros
times that are NaN. So such a number is first given an operator of its own:

    mul(mask, -1e300)    ->    mul(mask, scalar_tensor(-1e300, dtype=float64))
"""

import math

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from vkq.backend.ir.formats import FLOAT32_MAX, INT32_MAX, INT32_MIN


def spell_out_wide_numbers(program: ExportedProgram) -> None:
    graph = program.graph
    for node in list(graph.nodes):
        for position in _wide_operands(node):
            with graph.inserting_before(node):
                tensor = graph.call_function(
                    torch.ops.aten.scalar_tensor.default,
                    (node.args[position],),
                    {"dtype": node.meta["val"].dtype},
                )
            tensor.meta = {**node.meta, "val": node.meta["val"].new_empty(())}
            node.update_arg(position, tensor)
    program.graph_module.recompile()


def _wide_operands(node: Node) -> list[int]:
    schema = getattr(node.target, "_schema", None)
    dtype = getattr(node.meta.get("val"), "dtype", None)
    return [
        position
        for position, given in enumerate(node.args)
        if schema
        and isinstance(schema.arguments[position].type, torch.TensorType)
        and _is_wide(given, dtype)
    ]


def _is_wide(number: object, dtype: torch.dtype | None) -> bool:
    if dtype == torch.float64 and isinstance(number, float):
        return FLOAT32_MAX < abs(number) < math.inf
    return dtype == torch.int64 and isinstance(number, int) and not INT32_MIN <= number <= INT32_MAX
