"""torch.export, for models that were not written for it."""

from typing import Any

import torch
from torch._dynamo.exc import UserError, UserErrorType
from torch.export import ExportedProgram
from torch.fx.experimental import _config as symbolic_config
from torch.utils._sympy.value_ranges import ValueRanges


def trace(module: torch.nn.Module, args: Any, kwargs: Any, shapes: Any) -> ExportedProgram:
    """Returns the module's program for all these shapes, if it can.

    PyTorch gives a tensor with a size of 1 another layout. So a model that computes a size such as
    `tokens - 1` seems to exclude some lengths. A second trace ignores layouts, and the caller must
    compare its program with the model, at a length of 2 too.
    """
    try:
        return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
    except UserError as error:
        if error.error_type != UserErrorType.CONSTRAINT_VIOLATION:
            raise
        try:
            with symbolic_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
                program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        except Exception:
            raise error from None  # which names the cause better
    _assume_sizes_above_one(program)
    return program


def _assume_sizes_above_one(program: ExportedProgram) -> None:
    """Every other trace assumes that, and the later steps would fix a size that may be 1 or 2."""
    example = program.graph.find_nodes(op="placeholder")[-1].meta["val"]
    ranges = example.fake_mode.shape_env.var_to_range
    for symbol in program.range_constraints.keys() & ranges.keys():
        ranges[symbol] = ValueRanges(max(ranges[symbol].lower, 2), ranges[symbol].upper)
