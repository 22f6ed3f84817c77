"""From a model to a .pte in one call."""

import re
from collections.abc import Iterable, Sequence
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
from vkq._missing_kernels import MissingKernels, require_kernels
from vkq.partitioner.partitioner import VkqPartitioner
from vkq.partitioner.whole_program import FoldedPartitioner, fold


def export(
    model: torch.nn.Module | ExportedProgram,
    args: Sequence[Any] = (),
    dynamic_shapes: Any = None,
    *,
    external_weights: str | None = None,
    own_kernels: bool = False,
    precision: str = "fp32",
    gpus: Iterable[str] | None = None,
) -> ExecutorchProgramManager:
    """Exports and lowers a model. The result has the .pte as `.buffer`, and `.save(path)`.

    It fails if an operator can run neither on the device nor in ExecuTorch's CPU kernels, unless
    `own_kernels` says that the application registers the missing ones. The other keywords are
    those of `VkqPartitioner`.
    """
    if isinstance(args, torch.Tensor):
        raise TypeError("args must be a tuple of the model's arguments, such as (x,)")
    if isinstance(model, ExportedProgram) and dynamic_shapes is not None:
        raise ValueError("an ExportedProgram has its shapes already: pass no dynamic_shapes")
    partitioner = VkqPartitioner(external_weights=external_weights, precision=precision, gpus=gpus)
    if not isinstance(model, ExportedProgram):
        model = torch.export.export(
            make_exportable(model), tuple(args), dynamic_shapes=dynamic_shapes
        )
    pte = serialize(lower(model, partitioner), partitioner)
    if not own_kernels:
        require_kernels(pte, partitioner.refusals)
    return pte


def lower(
    program: ExportedProgram, partitioner: VkqPartitioner, etrecord: bool = False
) -> EdgeProgramManager:
    # The edge verifier rejects float8 and sub-byte tensors.
    config = EdgeCompileConfig(_check_ir_validity=False)
    # An ETRecord must hold every node, for the Inspector.
    if not etrecord and (folded := fold(program)):
        sole = FoldedPartitioner(partitioner.delegation_spec)
        return to_edge_transform_and_lower(folded, partitioner=[sole], compile_config=config)
    return to_edge_transform_and_lower(
        program, partitioner=[partitioner], compile_config=config, generate_etrecord=etrecord
    )


def serialize(edge: EdgeProgramManager, partitioner: VkqPartitioner) -> ExecutorchProgramManager:
    try:
        return edge.to_executorch()
    except RuntimeError as error:
        if "Missing out variants" not in str(error):
            raise
        operators = sorted(set(re.findall(r"\w+::\w+", str(error))))
        advice = "It has no out variant either, so no application can register one"
        raise MissingKernels(operators, partitioner.refusals, advice) from error
