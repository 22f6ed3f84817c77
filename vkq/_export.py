"""From a model to a .pte in one call."""

from collections.abc import Sequence
from typing import Any

import torch
from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchProgramManager,
    to_edge_transform_and_lower,
)
from torch.export import ExportedProgram

from vkq._exportable import make_exportable
from vkq.partitioner.partitioner import VkqPartitioner


def export(
    model: torch.nn.Module | ExportedProgram,
    args: Sequence[Any] = (),
    dynamic_shapes: Any = None,
    *,
    external_weights: str | None = None,
) -> ExecutorchProgramManager:
    """Exports and lowers a model. The result has the .pte as `.buffer`, and `.save(path)`."""
    if isinstance(args, torch.Tensor):
        raise TypeError("args must be a tuple of the model's arguments, such as (x,)")
    if isinstance(model, ExportedProgram) and dynamic_shapes is not None:
        raise ValueError("an ExportedProgram has its shapes already: pass no dynamic_shapes")
    if not isinstance(model, ExportedProgram):
        model = torch.export.export(
            make_exportable(model), tuple(args), dynamic_shapes=dynamic_shapes
        )
    partitioner = VkqPartitioner(external_weights=external_weights)
    return serialize(lower(model, partitioner), partitioner)


def lower(
    program: ExportedProgram, partitioner: VkqPartitioner, etrecord: bool = False
) -> EdgeProgramManager:
    # The edge verifier rejects float8 and sub-byte tensors.
    config = EdgeCompileConfig(_check_ir_validity=False)
    return to_edge_transform_and_lower(
        program, partitioner=[partitioner], compile_config=config, generate_etrecord=etrecord
    )


def serialize(edge: EdgeProgramManager, partitioner: VkqPartitioner) -> ExecutorchProgramManager:
    try:
        return edge.to_executorch()
    except RuntimeError as error:
        if "Missing out variants" not in str(error):
            raise
        stranded = [str(r) for r in partitioner.refusals if r.operator.split(".")[1] in str(error)]
        raise RuntimeError("\n".join(["ExecuTorch has no CPU kernel for:", *stranded])) from error
