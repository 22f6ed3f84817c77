"""Finds the class of transformers that does a task, and the task that a class does."""

from collections.abc import Iterable
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from vkq._format.tasks import HEADLESS_TASKS, HEADS, TEXT_GENERATION

# Mostly the base models. T5's has a decoder, and this gives its encoder alone.
_TEXT_ENCODERS = ("TEXT_ENCODING",)
# These heads need inputs, or give results, that no kind of vkq's has.
_UNSUPPORTED = (
    *("MASK_GENERATION", "ZERO_SHOT_OBJECT_DETECTION", "KEYPOINT_MATCHING", "IMAGE_MATTING"),
    *("TEXT_TO_WAVEFORM", "TEXT_TO_SPECTROGRAM", "RNNT", "TDT", "VIDEO_CLASSIFICATION"),
    *("TABLE_QUESTION_ANSWERING", "VISUAL_QUESTION_ANSWERING", "DOCUMENT_QUESTION_ANSWERING"),
    *("TIME_SERIES_CLASSIFICATION", "TIME_SERIES_REGRESSION", "TIME_SERIES_PREDICTION"),
    *("MULTIPLE_CHOICE", "RETRIEVAL", "DECISION"),
)


class UnsupportedTask(ValueError):
    def __init__(self, model_class: type, task: str) -> None:
        super().__init__(
            f"vkq does not support the task of {model_class.__name__}: {task}. "
            "Trace what you need of it with torch.export, and give vkq the .pt2"
        )


def class_for(config: Any, task: str | None) -> Any:
    """Returns the class to load. With no task, that is the one that the checkpoint names.

    Raises:
        ValueError: transformers has no such head for this architecture, or vkq does not support it.
    """
    named = (config.architectures or [""])[0]
    if task is None:
        model_class = _named_class(config, named)
        _refuse_unsupported(model_class)
        return model_class
    if task in HEADLESS_TASKS:
        encoders = _class_names(_TEXT_ENCODERS, config.model_type)
        return getattr(transformers, encoders[0]) if encoders else transformers.AutoModel
    names = _class_names(HEADS[task], config.model_type)
    if not names and task == TEXT_GENERATION and _holds_a_decoder(config, named):
        return getattr(transformers, named)
    if not names:
        raise ValueError(f"transformers has no {config.model_type} model for the task {task}")
    return getattr(transformers, named if named in names else names[0])


def _holds_a_decoder(config: Any, named: str) -> bool:
    """Returns whether the class is a language model, or one with a tower of images or audio."""
    heads = "CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM"
    return named in _class_names(heads) and not config.is_encoder_decoder


def _named_class(config: Any, named: str) -> Any:
    if config.model_type == "timm_wrapper" and not named and config.num_labels:
        return transformers.TimmWrapperForImageClassification  # timm's checkpoints name no class
    base = modeling_auto.MODEL_MAPPING_NAMES.get(config.model_type)
    unnamed = getattr(transformers, base) if isinstance(base, str) else transformers.AutoModel
    return getattr(transformers, named, unnamed)


def _refuse_unsupported(model_class: type) -> None:
    name = model_class.__name__
    if any(name in _class_names(heads) for heads in [*HEADS.values(), ["IMAGE_TEXT_TO_TEXT"]]):
        return
    for head in _UNSUPPORTED:
        if name in _class_names([head]):
            raise UnsupportedTask(model_class, head.lower().replace("_", "-"))
    if hasattr(model_class, "encode") and hasattr(model_class, "decode"):
        raise UnsupportedTask(model_class, "it is a codec")


def task_of(model: Any, without_a_head: str) -> str:
    """Returns the task of the model's head. `without_a_head` is that of a base model."""
    name = type(model).__name__
    for task, heads in HEADS.items():
        if name in _class_names(heads):
            return task
    is_base = model.base_model is model or name in _class_names(_TEXT_ENCODERS)
    return without_a_head if is_base else "unknown"


def _class_names(heads: Iterable[str], model_type: str | None = None) -> list[str]:
    """Returns the classes that have one of these heads: those of one architecture, or of all."""
    names: list[str] = []
    for head in heads:
        for own_type, found in getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES").items():
            if model_type in (None, own_type):
                names += [found] if isinstance(found, str) else found
    return names
