"""Takes one architecture from a folder to its answer on the device."""

import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import FEATURE_EXTRACTOR_MAPPING

import vkq
from tools.sweep.answers import answers
from tools.sweep.architectures import LEFT_OUT, TEXT_DECODERS, TEXT_GROUPS, Architecture
from tools.sweep.tiny import tiny_model
from vkq._errors import first_line, is_refusal
from vkq._inference.program import LoadedProgram
from vkq._models.data.audio import AUDIO_INPUTS
from vkq.partitioner.missing_kernels import MissingKernels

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
            _save_feature_extractor(model, folder)
            model = type(model).from_pretrained(folder)  # some draw their buffers anew
            _run_once(model)
        except Exception as error:
            return _failure(UNTRIED, error)
        try:
            report = vkq.export_pretrained(
                folder, output=path, **_options(architecture, model)
            ).report
        except Exception as error:
            return _failure(REFUSED if is_refusal(error) or isinstance(error, MissingKernels) else CRASHED, error)
        try:
            error_size = max(_error(*pair) for pair in answers(LoadedProgram(path), model))
        except Exception as error:
            return _failure(CRASHED, error)
    if not error_size <= _TOLERANCE:
        return Outcome(WRONG, f"a relative error of {error_size:.2g}")
    if report["on_cpu"] or report["delegates"] != len(report["methods"]):
        return Outcome(
            SPLIT,
            ", ".join(sorted({each["operator"] for each in report["on_cpu"]})),
            str(report["on_cpu"]),
        )
    return Outcome(WHOLE)


def _save_feature_extractor(model: Any, folder: Path) -> None:
    if model.main_input_name in AUDIO_INPUTS and type(model.config) in FEATURE_EXTRACTOR_MAPPING:
        FEATURE_EXTRACTOR_MAPPING[type(model.config)]().save_pretrained(folder)


def _run_once(model: Any) -> None:
    """Shows that the tiny sizes fit each other, so that a later error is vkq's."""
    if model.main_input_name != "input_ids" or hasattr(model, "get_image_features") and not model.can_generate():
        return
    tokens = torch.arange(5, 16)[None]
    if isinstance(end := getattr(model.config, "eos_token_id", None), int):
        tokens[0, -1] = end
    answer = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    model(tokens, **answer, use_cache=False)


def _options(architecture: Architecture, model: Any) -> dict[str, Any]:
    options: dict[str, Any] = {"scheme": "4w", "gpus": ["software"]}
    if architecture.group in TEXT_GROUPS:
        options |= {"max_batch": 2, "max_tokens": 40}
    elif model.can_generate():
        options |= {"kv_cache": "fp32", "context": 100}
        if model.main_input_name == "input_ids":
            options["max_tokens"] = 16
    if model.main_input_name == "input_values":
        options["max_seconds"] = 1
    if architecture.group == TEXT_DECODERS:
        options["task"] = "text-generation"
    return options | {"leave_out": LEFT_OUT.get(architecture.class_name)}


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    # Some heads mask their unused tokens or boxes by an infinity or the lowest float.
    actual, expected = (each.double().clamp(-1e30, 1e30) for each in (actual, expected))
    size = expected[expected.abs() < 1e30].norm()
    return float(((actual - expected).norm() / size).nan_to_num(torch.inf))


def _failure(status: str, error: Exception) -> Outcome:
    return Outcome(status, first_line(error), "".join(traceback.format_exception(error)))
