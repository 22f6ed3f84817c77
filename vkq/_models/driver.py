"""Takes every kind of model the same way: load, check, run float, quantize, measure, trace."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from vkq._errors import first_line, is_refusal
from vkq._format import INPUT_NAMES, KIND, TASK
from vkq._format.tasks import TEXT_GENERATION
from vkq._models.checkpoints.heads import UnsupportedTask
from vkq._models.checkpoints.loading import Checkpoint, load_checkpoint
from vkq._models.kind import KINDS, Kind
from vkq._models.left_out import LeftOut, unexported_parts
from vkq._models.options import QUANTIZING, SHAPING, ExportOptions
from vkq._models.quantizing import check_as_it_is, quantize_and_measure
from vkq._models.traced import Traced
from vkq._progress import stage

_WEIGHTS_ONLY = ("gguf", "gptq", "awq")  # the methods whose checkpoints say nothing of activations


@torch.no_grad()
def trace_checkpoint(name: str, options: ExportOptions) -> Traced:
    """Quantizes and traces a Hugging Face model, by its name, its folder or its GGUF file."""
    checkpoint, left_out = load_checkpoint(name, options.task), LeftOut(options.leave_out_patterns)
    model = checkpoint.model
    left_out.allow(checkpoint.unused_weights, f"{type(model).__name__} has no such weights")
    if options.task == TEXT_GENERATION:
        left_out.keep_only_text(model)
    # The kinds change the configuration, and the saved one is to describe the model itself.
    config = copy.deepcopy(model.config)
    vars(config).pop("quantization_config", None)
    kind_name = _kind_of(checkpoint, left_out)
    kind_class = KINDS.all()[kind_name]
    _refuse_options(kind_class, checkpoint, options)
    with _refusing_on_error(model, f"does not run as {kind_class.noun}"):
        kind = kind_class(checkpoint, options, left_out)
    if options.task not in (None, kind.task()):
        raise ValueError(f"{name} exports for the task {kind.task()}, and not for {options.task}")

    left_out.check_patterns(still_possible=dict(model.named_modules()))

    with _refusing_on_error(model, f"does not run as {kind_class.noun}"):
        quantized = (check_as_it_is if checkpoint.is_quantized else quantize_and_measure)(kind)
    with stage("tracing"), _refusing_on_error(model, "cannot be traced by torch.export"):
        methods = kind.trace()
    if options.scheme != "int8":  # whose program has new weights of its own
        unexported = unexported_parts(model, (each.program for each in methods.values()))
        left_out.allow(unexported, "no method of this kind of model uses that")
    left_out.check_patterns()

    kind.warnings += quantized.warnings
    metadata = {KIND: kind_name, TASK: kind.task(), INPUT_NAMES: [model.main_input_name]}
    return Traced(
        methods,
        warnings=kind.warnings,
        distance=quantized.distance,
        widened=quantized.widened,
        kv_cache=kind.kv_cache,
        constant_methods=metadata | kind.metadata(),
        companions=[each for each in (config, *kind.processors()) if each is not None],
        prepare_for_runners=kind.prepare_for_runners,
    )


def _kind_of(checkpoint: Checkpoint, left_out: LeftOut) -> str:
    for name, kind in sorted(KINDS.all().items(), key=lambda item: -item[1].priority):
        if kind.matches(checkpoint, left_out):
            return name
    model = checkpoint.model
    task = "it takes no tokens, images or audio"
    if model.main_input_name == "pixel_values":
        task = "it writes text from an image, and is no encoder-decoder or plain language model"
    raise UnsupportedTask(type(model), task)


def _refuse_options(kind: type[Kind], checkpoint: Checkpoint, options: ExportOptions) -> None:
    if checkpoint.embedder and not kind.takes_sentence_modules:
        raise ValueError(
            f"{checkpoint.name}: vkq applies sentence-transformers' modules only to texts"
        )
    if checkpoint.is_quantized:
        scheme = [] if options.scheme == "float" else ["scheme"]
        options.refuse([*QUANTIZING, *scheme], "a checkpoint that is quantized already")
    settings = getattr(checkpoint.model.config, "quantization_config", None)
    if not (isinstance(settings, dict) and settings.get("quant_method") in _WEIGHTS_ONLY):
        subject = "any but a quantized GGUF, GPTQ or AWQ checkpoint"
        subject += "" if checkpoint.is_quantized else "; a `scheme` such as 8da4w has them"
        options.refuse(["int8_activations"], subject)
    if options.scheme == "int8" and not kind.takes_static_int8:
        raise ValueError(f"static int8 is for image models; for {kind.noun}, use 8da8w or 8da4w")
    options.refuse((each for each in SHAPING if each not in kind.shaping_options), kind.noun)


@contextmanager
def _refusing_on_error(model: Any, problem: str) -> Iterator[None]:
    """Turns an error from inside transformers or PyTorch into a refusal that names the model."""
    try:
        yield
    except (OSError, ImportError, MemoryError):
        raise
    except Exception as error:
        if is_refusal(error):
            raise
        name, cause = type(model).__name__, first_line(error)
        raise ValueError(f"vkq does not support {name}, which {problem} ({cause})") from error
