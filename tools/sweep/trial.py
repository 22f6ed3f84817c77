"""Takes one architecture from a folder to its answer on the device."""

import gc
import signal
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import vkq
from tools.sweep.answers import answers
from tools.sweep.architectures import LEFT_OUT, TEXT_DECODERS, TEXT_GROUPS, Architecture
from tools.sweep.outcomes import CRASHED, REFUSED, SPLIT, UNTRIED, WHOLE, WRONG, Outcome
from tools.sweep.tiny import inexact_layers, saved_tiny_model
from vkq._errors import first_line, is_refusal
from vkq._format.schemes import DEFAULT_SCHEME
from vkq._inference.program import LoadedProgram
from vkq.partitioner.missing_kernels import MissingKernels

MOST_SECONDS = 300  # for one architecture
_TOLERANCE = 1e-3  # relative. The ternary weights lose nothing in 4 bits.
_INT8_TOLERANCE = 0.15  # with rounded activations. Garbage is off by about 1.
_MASKED = 1e30  # some heads mask their unused tokens or boxes by an infinity or the lowest float


def prepare_process() -> None:
    """Makes a process quiet and fast for one trial, and ends it if that hangs."""
    signal.alarm(MOST_SECONDS)
    torch.set_num_threads(1)
    gc.freeze()
    gc.set_threshold(200_000)  # export makes many small objects
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@torch.no_grad()
def try_architecture(
    architecture: Architecture, with_tracebacks: bool = False, int8_activations: bool = False
) -> Outcome:
    def failure(status: str, error: Exception) -> Outcome:
        if with_tracebacks or status == CRASHED:
            traceback.print_exception(error)
        return Outcome(status, first_line(error))

    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch, architecture.model_type), Path(scratch, "tiny.pte")
        try:
            model = saved_tiny_model(architecture, folder)
        except Exception as error:
            return failure(UNTRIED, error)
        try:
            options = _options(architecture, model)
            if int8_activations:
                options |= {"scheme": DEFAULT_SCHEME, "no_calibration": True}
            report = vkq.export_pretrained(folder, output=path, **options).report
        except Exception as error:
            names_its_cause = is_refusal(error) or isinstance(error, MissingKernels)
            outcome = failure(REFUSED if names_its_cause else CRASHED, error)
            return Outcome(outcome.status, outcome.detail.replace(f"{scratch}/", ""))
        try:
            worst = max(_error(*pair) for pair in answers(LoadedProgram(path), model))
        except Exception as error:
            return failure(CRASHED, error)
    if worst > (_INT8_TOLERANCE if int8_activations else _TOLERANCE):
        return Outcome(WRONG, f"a relative error of {worst:.2g}")
    if report["on_cpu"] or report["delegates"] != len(report["methods"]):
        return Outcome(SPLIT, ", ".join(sorted({each["operator"] for each in report["on_cpu"]})))
    return Outcome(WHOLE)


def _options(architecture: Architecture, model: Any) -> dict[str, Any]:
    """Returns the export's. Its bounds are small, and nothing in it may round."""
    options: dict[str, Any] = {
        "scheme": "4w",
        "gpus": ["software"],
        "skip": inexact_layers(model),
        "leave_out": LEFT_OUT.get(architecture.class_name),
    }
    reads_tokens = model.main_input_name == "input_ids"
    if architecture.group in TEXT_GROUPS and not architecture.class_name.endswith("Generation"):
        options |= {"max_batch": 2, "max_tokens": 40}
    elif model.can_generate() and (reads_tokens or model.config.is_encoder_decoder):
        options |= {"kv_cache": "fp32", "context": 100, "max_tokens": 16 if reads_tokens else None}
    if model.main_input_name == "input_values":
        options["max_seconds"] = 1
    if architecture.group == TEXT_DECODERS:
        options["task"] = "text-generation"
    return options


def _error(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return torch.inf
    actual, expected = (each.double().clamp(-_MASKED, _MASKED) for each in (actual, expected))
    difference, size = (actual - expected).norm(), expected[expected.abs() < _MASKED].norm()
    return float((difference / size).nan_to_num(torch.inf)) if difference else 0.0
