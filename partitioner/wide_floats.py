"""Keeps the numbers in fp64 arithmetic finite.

ExecuTorch makes an fp32 tensor of a number that stands for a tensor. finfo(float64).min is then
-inf, and a mask's zeros times that are NaN. So a number beyond fp32 becomes an fp64 tensor first:

    mul(mask, -1e300)    ->    mul(mask, scalar_tensor(-1e300, dtype=float64))
"""

import math

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from vkq.backend.ir.formats import FLOAT32_MAX


def spell_out_wide_floats(program: ExportedProgram) -> None:
    graph = program.graph
    for node in list(graph.nodes):
        for position in _wide_operands(node):
            with graph.inserting_before(node):
                tensor = graph.call_function(
                    torch.ops.aten.scalar_tensor.default,
                    (node.args[position],),
                    {"dtype": torch.float64},
                )
            tensor.meta = {**node.meta, "val": node.meta["val"].new_empty(())}
            node.update_arg(position, tensor)
    program.graph_module.recompile()


def _wide_operands(node: Node) -> list[int]:
    schema = getattr(node.target, "_schema", None)
    if schema is None or getattr(node.meta.get("val"), "dtype", None) != torch.float64:
        return []
    return [
        position
        for position, given in enumerate(node.args)
        if isinstance(schema.arguments[position].type, torch.TensorType)
        and isinstance(given, float)
        and FLOAT32_MAX < abs(given) < math.inf
    ]
