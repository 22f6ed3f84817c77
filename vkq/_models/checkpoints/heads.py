"""Finds the class of transformers that does a task, and the task that a class does."""

from collections.abc import Iterable
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from vkq._format.tasks import HEADLESS_TASKS, HEADS

# Mostly the base models. T5's has a decoder, and this gives its encoder alone.
_TEXT_ENCODERS = ("TEXT_ENCODING",)


def class_for(config: Any, task: str | None) -> Any:
    """Returns the class to load. With no task, that is the one that the checkpoint names.

    Raises:
        ValueError: transformers has no such head for this architecture.
    """
    named = (config.architectures or [""])[0]
    if task is None:
        return getattr(transformers, named, transformers.AutoModel)
    if task in HEADLESS_TASKS:
        encoders = _class_names(_TEXT_ENCODERS, config.model_type)
        return getattr(transformers, encoders[0]) if encoders else transformers.AutoModel
    if not (names := _class_names(HEADS[task], config.model_type)):
        raise ValueError(f"transformers has no {config.model_type} model for the task {task}")
    return getattr(transformers, named if named in names else names[0])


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
