"""Steers nodes on the CPU around the faults of ExecuTorch's kernels."""

import math
from typing import Any

import torch
from torch.export import ExportedProgram

from vkq.backend.frontend.registry import operator_name
from vkq.partitioner.dry_run import Trials

# For each operator, the dtypes that its CPU kernel needs, by argument. It aborts on others.
_NEEDS = {
    "quantized_decomposed.quantize_per_channel": {1: torch.float64, 2: torch.int64},
    "quantized_decomposed.quantize_per_tensor.tensor": {1: torch.float64, 2: torch.int64},
    "quantized_decomposed.embedding_byte": {5: torch.int64},
    "quantized_decomposed.embedding_byte.dtype": {5: torch.int64},
}


def widen_arguments_for_the_cpu(program: ExportedProgram) -> None:
    graph, trials = program.graph, Trials()
    for node in list(graph.nodes):
        needs = _NEEDS.get(operator_name(node.target), {})
        for position, dtype in needs.items() if needs and trials.objection(node) else ():
            traced = node.args[position].meta["val"]
            if traced.dtype != dtype:
                with graph.inserting_before(node):
                    source = (node.args[position],)
                    wide = graph.call_function(
                        torch.ops.aten._to_copy.default, source, {"dtype": dtype}
                    )
                wide.meta = {**node.meta, "val": traced.to(dtype)}
                node.update_arg(position, wide)
    program.graph_module.recompile()


def nonzero_in_one_column(x: torch.Tensor) -> Any:
    """ExecuTorch's kernel writes rows, into a result that it has planned column by column."""
    if x.dim() < 2:
        return NotImplemented
    places = torch.nonzero(x.flatten())
    steps = [math.prod(x.shape[d + 1 :]) for d in range(x.dim())]
    return torch.cat([places // step % size for step, size in zip(steps, x.shape, strict=True)], 1)
