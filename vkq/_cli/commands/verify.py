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

import vkq._api as vkq
from vkq._cli.arguments import export_options
from vkq._cli.output import Result, with_flags
from vkq._errors import DeviceError
from vkq._models.sources import trace_source
from vkq._models.traced import Call, Method, Traced
from vkq._progress import stage
from vkq._verify import TOLERANCES
from vkq._verify.original import compare_with_original
from vkq.backend.target.settings import Precision


def run(options: Namespace) -> Result:
    try:
        device = vkq.selected_device()
    except RuntimeError as error:
        raise DeviceError(str(error)) from error
    given = [_read_input(each) for each in options.input]
    traced = trace_source(options.model, export_options(options))
    found = vkq.Verification(None, 0, ())
    for name in _methods_to_verify(traced, options):
        own = _verify(name, traced.methods[name], given, options)
        found = vkq.Verification(
            own.mismatch, found.compared + own.compared, found.refusals + own.refusals
        )
        if not found.ok:
            break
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
        "warnings": list(map(with_flags, traced.warnings)),
    }


def _methods_to_verify(traced: Traced, options: Namespace) -> list[str]:
    names = list(traced.methods)
    if options.method in names:
        return [options.method]
    if options.method is None and options.input and "forward" in names:
        return ["forward"]
    if options.method or options.input:
        raise ValueError(f"--method must name one of {', '.join(names)}")
    return names


def _verify(name: str, method: Method, given: list[Any], options: Namespace) -> vkq.Verification:
    program, example = method.program, method.example
    args, kwargs = _call_with(program, given) if given or not example else example
    with torch.no_grad():
        method.prepare()
    with stage(f"lowering {name}, and running beside eager"):
        found = vkq.verify(
            program, args, kwargs, tolerance=options.tolerance, precision=options.precision
        )
    if not found.ok:
        return found
    # This compares eager with eager, whatever the device's precision.
    tolerance = TOLERANCES[Precision.FP32] if options.tolerance is None else options.tolerance
    return replace(found, mismatch=_mismatch_with_transformers(method, tolerance))


def _mismatch_with_transformers(method: Method, tolerance: float) -> vkq.Mismatch | None:
    """The device may give the exported program's answer, and that still not be the model's."""
    if method.original_results is None or method.example is None:
        return None
    with stage("comparing with transformers' own call"), torch.no_grad():
        expected = method.original_results()
        limit = 10 * tolerance + method.allowance
        return compare_with_original(method.program, method.example, expected, limit)


def _read_input(text: str) -> Any:
    if text.lower().endswith(".npy"):
        try:
            with open(text, "rb") as file:
                array = np.lib.format.read_array(file)
            return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
        except (ValueError, TypeError, EOFError) as error:
            raise ValueError(f"{text}: is not a .npy file of numbers") from error
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"--input takes a .npy file or a number, not '{text}'") from error


def _call_with(program: ExportedProgram, given: list[Any]) -> Call:
    structure = program.call_spec.in_spec
    if len(given) != structure.num_leaves:
        wanted = structure.num_leaves
        raise ValueError(f"the program takes {wanted} inputs, and --input gave {len(given)}")
    names = set(program.graph_signature.user_inputs)
    traced = (n.meta["val"] for n in program.graph.find_nodes(op="placeholder") if n.name in names)
    dtypes = iter([each.dtype for each in traced if isinstance(each, torch.Tensor)])
    for index, value in enumerate(given):
        if isinstance(value, torch.Tensor) and next(dtypes, None) == torch.bfloat16:
            # A .npy file cannot hold bfloat16. It has floats, or their bits as vkq-run writes them.
            is_bits = value.dtype == torch.uint16
            given[index] = value.view(torch.bfloat16) if is_bits else value.bfloat16()
    call: Call = tree_unflatten(given, structure)
    return call


def show(result: Result, _: Namespace) -> None:
    print(f"device: {result['device']}\n{result['summary']}")
    for warning in result["warnings"]:
        print(f"warning: {warning}.")
