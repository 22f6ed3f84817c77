"""Takes one architecture from a folder to its answer on the device."""

import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import vkq
from tools.sweep.answers import answers
from tools.sweep.architectures import TEXT_DECODERS, TEXT_ENCODERS, Architecture
from tools.sweep.tiny import tiny_model
from vkq._errors import first_line, is_refusal
from vkq._inference.program import LoadedProgram

WHOLE, SPLIT, REFUSED = "whole", "split", "refused"
UNTRIED = "untried"  # transformers does not build or run the tiny model here
WRONG, CRASHED = "wrong", "crashed"

_TOLERANCE = 1e-3  # relative. The ternary weights lose nothing in 4 bits.


@dataclass(frozen=True)
class Outcome:
    status: str
    detail: str = ""
    trace: str = ""


@torch.no_grad()
def try_architecture(architecture: Architecture) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch, architecture.model_type), Path(scratch, "tiny.pte")
        try:
            model = tiny_model(architecture)
            model.save_pretrained(folder)
            _run_once(model)
        except Exception as error:
            return _failure(UNTRIED, error)
        try:
            report = vkq.export_pretrained(folder, output=path, **_options(architecture, model)).report
        except Exception as error:
            return _failure(REFUSED if is_refusal(error) else CRASHED, error)
        try:
            error_size = max(_error(*pair) for pair in answers(LoadedProgram(path), model))
        except Exception as error:
            return _failure(CRASHED, error)
    if not error_size <= _TOLERANCE:
        return Outcome(WRONG, f"a relative error of {error_size:.2g}")
    if report["on_cpu"] or report["delegates"] != len(report["methods"]):
        return Outcome(SPLIT, ", ".join(sorted({each["operator"] for each in report["on_cpu"]})), str(report["on_cpu"]))
    return Outcome(WHOLE)


def _run_once(model: Any) -> None:
    """Shows that the tiny sizes fit each other, so that a later error is vkq's."""
    if model.main_input_name == "input_ids":
        tokens = torch.arange(5, 16)[None]
        if (end := getattr(model.config, "eos_token_id", None)) is not None:
            tokens[0, -1] = end
        answer = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
        model(tokens, **answer)


def _options(architecture: Architecture, model: Any) -> dict[str, Any]:
    options: dict[str, Any] = {"scheme": "4w", "gpus": ["software"]}
    if model.can_generate():
        options |= {"kv_cache": "fp32", "context": 100}
        if model.main_input_name == "input_ids":
            options["max_tokens"] = 16
    elif architecture.group == TEXT_ENCODERS or "classify" in architecture.group:
        options |= {"max_batch": 2, "max_tokens": 40}
    if architecture.group == TEXT_DECODERS:
        options["task"] = "text-generation"
    return options


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    # Some heads mask their unused tokens or boxes by an infinity or the lowest float.
    actual, expected = (each.double().clamp(-1e30, 1e30) for each in (actual, expected))
    size = expected[expected.abs() < 1e30].norm()
    return float(((actual - expected).norm() / size).nan_to_num(torch.inf))


def _failure(status: str, error: Exception) -> Outcome:
    return Outcome(status, first_line(error), "".join(traceback.format_exception(error)))
