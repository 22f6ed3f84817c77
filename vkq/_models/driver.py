"""Takes every kind of model the same way: load, check, run float, quantize, measure, trace."""

import copy

import torch

from vkq._format import INPUT_NAMES, KIND, TASK
from vkq._models.checkpoints.loading import Checkpoint, load_checkpoint
from vkq._models.distance import Distance, warnings_about
from vkq._models.kind import KINDS, Kind
from vkq._models.left_out import listed, warnings_about_unexported
from vkq._models.options import QUANTIZING, SHAPING, ExportOptions
from vkq._models.traced import Traced
from vkq._progress import stage


@torch.no_grad()
def trace_checkpoint(name: str, options: ExportOptions) -> Traced:
    """Quantizes and traces a Hugging Face model, by its name, its folder or its GGUF file."""
    checkpoint = load_checkpoint(name, options.task)
    # The kinds change the configuration, and the saved one is to describe the model itself.
    config = copy.deepcopy(checkpoint.model.config)
    vars(config).pop("quantization_config", None)
    kind_name = _kind_of(checkpoint)
    kind_class = KINDS.all()[kind_name]
    if checkpoint.embedder and kind_name != "sentence_encoder":
        raise ValueError(f"{name}: vkq applies sentence-transformers' modules only to texts")
    _refuse_options(kind_class, checkpoint, options)
    kind = kind_class(checkpoint, options)
    if options.task not in (None, kind.task()):
        raise ValueError(f"{name} exports for the task {kind.task()}, and not for {options.task}")

    distance = None if checkpoint.is_quantized else _quantize_and_measure(kind)
    with stage("tracing"):
        methods = kind.trace()

    warnings = kind.warnings
    if unused := checkpoint.unused_weights:
        owner = type(checkpoint.model).__name__
        warnings.append(f"{owner} has no use for the checkpoint's {listed(unused)}")
    if options.scheme != "int8":  # whose program has new weights of its own
        programs = [each.program for each in methods.values()]
        warnings += warnings_about_unexported(checkpoint.model, programs)
    inputs = [checkpoint.model.main_input_name]
    metadata = {KIND: kind_name, TASK: kind.task(), INPUT_NAMES: inputs} | kind.metadata()
    companions = [each for each in (config, *kind.processors()) if each is not None]
    return Traced(methods, warnings, distance, metadata, companions)


def _kind_of(checkpoint: Checkpoint) -> str:
    for name, kind in sorted(KINDS.all().items(), key=lambda item: -item[1].priority):
        if kind.matches(checkpoint):
            return name
    raise ValueError(
        f"{checkpoint.name} takes no tokens, images or audio: "
        "export it with torch.export, and give vkq the .pt2"
    )


def _refuse_options(kind: type[Kind], checkpoint: Checkpoint, options: ExportOptions) -> None:
    if checkpoint.is_quantized:
        scheme = [] if options.scheme == "float" else ["scheme"]
        options.refuse([*QUANTIZING, *scheme], "a checkpoint that is quantized already")
    if options.scheme == "int8" and not kind.takes_static_int8:
        raise ValueError(f"static int8 is for image models; for {kind.noun}, use 8da8w or 8da4w")
    options.refuse((each for each in SHAPING if each not in kind.shaping_options), kind.noun)


def _quantize_and_measure(kind: Kind) -> Distance:
    with stage("running the float model"):
        float_results = kind.held_out_results()
    kind.quantize()
    with stage("measuring the distance from the float model"):
        distance = kind.distance(float_results)
    kind.warnings += warnings_about(distance, kind.scheme, kind.options)
    return distance
