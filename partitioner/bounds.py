"""Keeps the bounds that the user gave to dynamic dimensions.

ExecuTorch traces a program again in many passes. Where PyTorch's shape functions compare a size,
as a convolution's does to pick a CPU library, the comparison's outcome for the example becomes a
new bound: `Dim(max=512)` on a batch of 2 turns into 15. No result's shape depends on such a choice.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from vkq.backend.ir.formats import INT32_MAX


def check_bounds(program: ExportedProgram) -> None:
    """Raises ValueError if a dimension has lost part of its range, or has one that is too wide."""
    for described, size in _dynamic_sizes(program):
        asked = program.range_constraints.get(size.node._expr)
        if asked is None:
            continue
        if asked.upper.is_Integer and asked.upper > INT32_MAX:
            raise ValueError(
                f"{described} has the bound {asked.upper}, and ExecuTorch's limit is {INT32_MAX}"
            )
        left = size.node.shape_env.bound_sympy(size.node.expr)
        # PyTorch traces as if sizes were at least 2.
        if left.upper < asked.upper or left.lower > max(asked.lower, 2):
            raise ValueError(
                f"{described} was exported for {asked.lower} to {asked.upper}, but tracing it "
                f"again has left {left.lower} to {left.upper}. If this program was lowered "
                "for another backend before, export it anew"
            )


def check_no_size_is_pinned(program: ExportedProgram) -> None:
    """Raises ValueError if the trace has fixed a dimension that it still calls dynamic.

    torch.export refuses that itself, except through an expression, as `int(height // 8 * 8)` is.
    """
    for described, size in _dynamic_sizes(program):
        shape_env, symbols = size.node.shape_env, size.node.expr.free_symbols
        for guard in (each.expr for each in shape_env.guards if isinstance(each.expr, sympy.Eq)):
            fixed = shape_env.replace(guard.lhs)
            is_pin = guard.rhs.is_Integer and guard.rhs > 1 and "Mod" not in str(fixed)
            if is_pin and len(symbols) == 1 and fixed.free_symbols == symbols:
                (symbol,) = symbols
                ends = shape_env.var_to_range[symbol]
                if any(fixed.subs(symbol, end) != guard.rhs for end in (ends.lower, ends.upper)):
                    raise ValueError(
                        f"{described} is dynamic, but the model has fixed a size that follows from "
                        f"it at {guard.rhs}, as by calling int() on it"
                    )


def hold_bounds(program: ExportedProgram) -> None:
    """From now on, tracing this program's sizes again leaves their ranges as they are."""
    for _, size in _dynamic_sizes(program):
        shape_env = size.node.shape_env
        shape_env.evaluate_expr = partial(_evaluate_without_guard, shape_env)


def _evaluate_without_guard(shape_env: ShapeEnv, *args: Any, **kwargs: Any) -> Any:
    # Decompositions do choose operators by sizes, so they must go on recording what they assume.
    if torch.compiler.is_exporting() or shape_env._error_on_new_guards:
        return ShapeEnv.evaluate_expr(shape_env, *args, **kwargs)
    with shape_env.suppress_guards():
        return ShapeEnv.evaluate_expr(shape_env, *args, **kwargs)


def _dynamic_sizes(program: ExportedProgram) -> Iterator[tuple[str, Any]]:
    for node in program.graph.find_nodes(op="placeholder"):
        traced = node.meta.get("val")
        if isinstance(traced, torch.SymInt):
            yield f"the input '{node.name}'", traced
        for dimension, size in enumerate(traced.shape) if isinstance(traced, torch.Tensor) else ():
            if isinstance(size, torch.SymInt):
                yield f"dimension {dimension} of '{node.name}'", size
