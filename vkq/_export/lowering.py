"""From a model to a .pte in one call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchProgramManager,
    to_edge_transform_and_lower,
)
from torch.export import ExportedProgram

from vkq._export.candidates import folded_candidates
from vkq._export.exportable import make_exportable
from vkq._format import CANDIDATES
from vkq._tracing.trace import traced
from vkq.partitioner.partitioner import VkqPartitioner
from vkq.partitioner.whole_program import FoldedPartitioner, fold, sole_partition

Model: TypeAlias = torch.nn.Module | ExportedProgram


def export(
    model: Model | Mapping[str, Model],
    args: Sequence[Any] | Mapping[str, Sequence[Any]] = (),
    dynamic_shapes: Any = None,
    *,
    constant_methods: Mapping[str, Any] | None = None,
    external_weights: str | None = None,
    own_kernels: bool = False,
    precision: str = "fp32",
    gpus: Iterable[str] | None = None,
    share_buffers: bool = False,
) -> ExecutorchProgramManager:
    """Exports and lowers a module. The keywords that are not listed are those of `VkqPartitioner`.

    Args:
        model: A module or an ExportedProgram. For several methods, this, `args` and
            `dynamic_shapes` are dictionaries by method.
        args: An example of the module's arguments, as a tuple.
        dynamic_shapes: As for `torch.export.export`. Each dimension needs a bound.
        constant_methods: Further methods that only return a value.

    Returns:
        ExecuTorch's program, with the .pte as `buffer`, and with `save(path)`.

    Raises:
        ValueError: The module is in training mode, keeps a state outside its buffers, or
            ExecuTorch cannot hold it.
        RuntimeError: A node is left to a CPU kernel that is missing or wrong.

    Example:
        >>> vkq.export(torch.nn.Linear(4, 2), (torch.zeros(1, 4),)).save("own.pte")
    """
    if isinstance(model, Mapping):
        programs = _traced_methods(model, args or {}, dynamic_shapes or {})
    else:
        programs = {"forward": _traced(model, args, dynamic_shapes)}
    if both := programs.keys() & (constant_methods or {}).keys():
        raise ValueError(f"{min(both)!r} names both a method and a constant method")
    partitioner = VkqPartitioner(
        external_weights=external_weights,
        precision=precision,
        gpus=gpus,
        share_buffers=share_buffers,
        own_kernels=own_kernels,
    )
    return lower(programs, partitioner, constant_methods=constant_methods).to_executorch()


def _traced(model: Model, args: Any, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(args, torch.Tensor | Mapping):
        raise TypeError("args must be a tuple of the model's arguments, such as (x,)")
    if not isinstance(model, ExportedProgram):
        return traced(make_exportable(model), tuple(args), {}, dynamic_shapes)
    if dynamic_shapes is not None:
        raise ValueError("an ExportedProgram has its shapes already: pass no dynamic_shapes")
    return model


def _traced_methods(
    models: Mapping[str, Model], args: Any, dynamic_shapes: Any
) -> dict[str, ExportedProgram]:
    if not models:
        raise ValueError("there is no method to export")
    for noun, given in [("args", args), ("dynamic_shapes", dynamic_shapes)]:
        if not isinstance(given, Mapping) or given.keys() - models.keys():
            raise ValueError(f"{noun} must be a dictionary for the methods {', '.join(models)}")
    return {
        name: _traced(model, args.get(name, ()), dynamic_shapes.get(name))
        for name, model in models.items()
    }


def lower(
    programs: ExportedProgram | dict[str, ExportedProgram],
    partitioner: VkqPartitioner,
    etrecord: bool = False,
    constant_methods: Mapping[str, Any] | None = None,
    with_candidates: bool = False,
) -> EdgeProgramManager:
    """`with_candidates` adds that method to a decoder, if all of it is one delegate."""
    programs = {"forward": programs} if isinstance(programs, ExportedProgram) else programs
    folded = {}
    # An ETRecord must hold every node, for the Inspector.
    for name, program in programs.items() if not etrecord else ():
        if found := sole_partition(program):
            partitioner.note_buffers(found[0])
            folded[name] = fold(*found)
            if with_candidates:
                folded[CANDIDATES] = folded_candidates(*found)
    sole = FoldedPartitioner(partitioner.delegation_spec)
    return to_edge_transform_and_lower(
        programs | folded,
        partitioner={name: [sole if name in folded else partitioner] for name in programs | folded},
        constant_methods=dict(constant_methods) if constant_methods else None,
        # The edge verifier rejects float8 and sub-byte tensors.
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        generate_etrecord=etrecord,
    )
