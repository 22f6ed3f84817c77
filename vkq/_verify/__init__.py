"""Runs the device beside eager PyTorch, node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from executorch.exir import EdgeProgramManager, ExecutorchProgramManager
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from vkq._export.lowering import lower
from vkq._verify.comparison import FLIPPED_CODE_DRIFT, Expectation, difference, relative_error
from vkq._verify.report import Mismatch, Verification, WentWrong
from vkq._verify.walk import ProgramWalk, Tally
from vkq.backend.frontend.boundary import dim_order_of
from vkq.backend.native import last_error
from vkq.backend.target.settings import Precision, Settings
from vkq.partitioner.missing_kernels import missing_kernels
from vkq.partitioner.partitioner import VkqPartitioner

TOLERANCES = {Precision.FP32: 1e-4, Precision.FP16: 2e-2}


def verify(
    program: ExportedProgram,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
    precision: str = "fp32",
) -> Verification:
    """Lowers the program, runs one call, and names the first node that the device gets wrong.

    Args:
        args: The call's arguments, as a tuple.
        tolerance: For each node. By default it is 1e-4, or 2e-2 with `precision="fp16"`.

    Returns:
        A result that is true if the device agrees with eager, and that prints its finding.

    Raises:
        ValueError: An input has another dtype than the exported one.
        RuntimeError: The program does not run.

    Example:
        >>> x = torch.randn(3)
        >>> assert vkq.verify(torch.export.export(torch.nn.Tanh(), (x,)), (x,))
    """
    if not isinstance(program, ExportedProgram):
        raise TypeError("verify takes an ExportedProgram: call torch.export.export first")
    if isinstance(args, torch.Tensor):
        raise TypeError("args must be a tuple of the model's arguments, such as (x,)")
    settings = Settings.parse(precision, None)
    tolerance = TOLERANCES[settings.precision] if tolerance is None else tolerance
    if not 0 <= tolerance < 1:
        raise ValueError(f"the tolerance must be at least 0 and below 1, not {tolerance}")
    given = _user_inputs(program, args, kwargs or {})
    partitioner = VkqPartitioner(precision=precision)
    edge = lower(program, partitioner)
    tally = Tally(tolerance, settings)
    try:
        with torch.no_grad():
            _check(edge, partitioner, given, tally)
    except WentWrong as wrong:
        return Verification(wrong.mismatch, tally.compared, tuple(partitioner.refusals))
    return Verification(None, tally.compared, tuple(partitioner.refusals))


def _user_inputs(
    program: ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    flat = program._graph_module_flat_inputs(tuple(args), dict(kwargs))  # it checks their shapes
    nodes = program.graph.find_nodes(op="placeholder")
    return [
        _as_exported(node, value)
        for spec, node, value in zip(program.graph_signature.input_specs, nodes, flat, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]


def _as_exported(node: Node, value: Any) -> Any:
    traced = node.meta.get("val")
    if not isinstance(traced, torch.Tensor):
        return value
    if value.dtype != traced.dtype:
        raise ValueError(
            f"input '{node.name}' is {value.dtype}, but was exported as {traced.dtype}"
        )
    laid_out = torch.empty_permuted(value.shape, dim_order_of(traced), dtype=value.dtype)
    return laid_out.copy_(value.detach())


def _check(
    edge: EdgeProgramManager, partitioner: VkqPartitioner, given: list[Any], tally: Tally
) -> None:
    lowered = edge.exported_program()
    results = ProgramWalk(lowered.graph_module, tally).run_program(lowered, given)
    specs = zip(results, lowered.graph_signature.output_specs, strict=True)
    expected = [result for result, spec in specs if spec.kind == OutputKind.USER_OUTPUT]
    # The walk ran the CPU's nodes in eager, and the delegates with extra outputs. This is the file.
    pte = edge.to_executorch()
    actual = _execute(pte, given)
    if tally.saw_randomness:
        return
    on_cpu = ", ".join(sorted({refusal.operator for refusal in partitioner.refusals}))
    drift, floor = FLIPPED_CODE_DRIFT * tally.saw_rounding if on_cpu else 0, 1e-6 if on_cpu else 0
    pairs = zip(actual[len(actual) - len(expected) :], expected, strict=True)
    for index, (got, wanted) in enumerate(pairs):
        if isinstance(wanted, torch.Tensor) and (
            fault := difference(got, Expectation(wanted, (), drift, floor), 10 * tally.tolerance)
        ):
            where = f"ExecuTorch's CPU kernels ({on_cpu})" if on_cpu else "the whole program"
            detail = f"{fault}. Each of vkq's steps is right alone, so the fault lies in {where}"
            error = relative_error(got, wanted)
            raise WentWrong(Mismatch(f"output {index}", "the .pte", "", error, detail))


def _execute(pte: ExecutorchProgramManager, inputs: list[Any]) -> Sequence[Any]:
    if missing := ", ".join(missing_kernels(pte)):
        raise RuntimeError(f"the .pte does not run: ExecuTorch has no CPU kernel for {missing}")
    program = Runtime.get().load_program(pte.buffer)
    try:
        outputs: Sequence[Any] = program.load_method("forward").execute(inputs)
    except RuntimeError as error:
        raise RuntimeError(f"the .pte does not run: {last_error() or error}") from error
    return outputs
