"""vkq verify"""

import ast
import math
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_unflatten

import vkq
from vkq._verify import TOLERANCES
from vkq._verify.original import compare_with_original
from vkq.backend.target.settings import Precision
from vkq_cli.exported import Call, Exported
from vkq_cli.output import CommandError, Result, stage
from vkq_cli.sources import load_source


def run(options: Namespace) -> Result:
    try:
        device = vkq.selected_device()
    except RuntimeError as error:
        raise CommandError(str(error)) from error
    given = [_read_input(each) for each in options.input]
    exported = load_source(options)
    program, example = exported.program, exported.example
    args, kwargs = _call_with(program, given) if given or not example else example
    with stage("lowering, and running beside eager"):
        found = vkq.verify(
            program, args, kwargs, tolerance=options.tolerance, precision=options.precision
        )
    if found.ok:
        # This compares eager with eager, whatever the device's precision.
        tolerance = TOLERANCES[Precision.FP32] if options.tolerance is None else options.tolerance
        found = replace(found, mismatch=_mismatch_with_transformers(exported, tolerance))
    mismatch = asdict(found.mismatch) if found.mismatch else None
    if mismatch and not math.isfinite(mismatch["error"]):
        mismatch["error"] = None  # JSON has no infinity
    return {
        "ok": found.ok,
        "device": device,
        "compared": found.compared,
        "mismatch": mismatch,
        "on_cpu": [asdict(refusal) for refusal in found.refusals],
        "summary": str(found),
        "warnings": exported.warnings,
    }


def _mismatch_with_transformers(exported: Exported, tolerance: float) -> vkq.Mismatch | None:
    """The device may give the exported program's answer, and that still not be the model's."""
    if exported.original_results is None or exported.example is None:
        return None
    with stage("comparing with transformers' own call"), torch.no_grad():
        expected = exported.original_results()
        limit = 10 * tolerance + exported.allowance
        return compare_with_original(exported.program, exported.example, expected, limit)


def _read_input(text: str) -> Any:
    if text.endswith(".npy"):
        try:
            return torch.from_numpy(np.load(text))
        except (ValueError, TypeError, EOFError) as error:
            raise CommandError(f"{text}: is not a .npy file of numbers") from error
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError) as error:
        raise CommandError(f"--input takes a .npy file or a number, not '{text}'") from error


def _call_with(program: ExportedProgram, given: list[Any]) -> Call:
    structure = program.call_spec.in_spec
    if len(given) != structure.num_leaves:
        wanted = structure.num_leaves
        raise CommandError(f"the program takes {wanted} inputs, and --input gave {len(given)}")
    names = set(program.graph_signature.user_inputs)
    traced = (n.meta["val"] for n in program.graph.find_nodes(op="placeholder") if n.name in names)
    dtypes = iter([each.dtype for each in traced if isinstance(each, torch.Tensor)])
    for index, value in enumerate(given):
        if isinstance(value, torch.Tensor) and next(dtypes, None) == torch.bfloat16:
            given[index] = value.bfloat16()  # a .npy file cannot hold it
    call: Call = tree_unflatten(given, structure)
    return call


def show(result: Result, _: Namespace) -> None:
    print(f"device: {result['device']}\n{result['summary']}")
    for warning in result["warnings"]:
        print(f"warning: {warning}.")
