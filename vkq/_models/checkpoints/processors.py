"""Loads a model's generation settings, and what turns sound and images into its inputs.

Each function returns None if the model was saved without that part. If its files are there and
cannot be loaded, it raises a CommandError that names them.
"""

from collections.abc import Iterable
from typing import Any

import transformers

# The name that transformers exports demands torchvision, which this class can do without.
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from vkq._cli.output import CommandError
from vkq._files.side_files import (
    GENERATION_CONFIG,
    PROCESSOR_FILES,
    folder_of,
    readable,
    side_files_in,
    unreadable,
)
from vkq._models.checkpoints.tokenizer import tokenizer_files


def load_generation_config(name: str) -> Any | None:
    noun = "generation settings"
    settings = _load(transformers.GenerationConfig, name, [GENERATION_CONFIG], noun)
    ends = getattr(settings, "eos_token_id", None) or []
    if not all(isinstance(each, int) for each in (ends if isinstance(ends, list) else [ends])):
        files = side_files_in(folder_of(name), [GENERATION_CONFIG])
        raise unreadable(files, noun, f"eos_token_id must be whole numbers, not {ends!r}")
    return settings


def load_feature_extractor(name: str) -> Any | None:
    kind = transformers.AutoFeatureExtractor
    return _load(kind, name, PROCESSOR_FILES, "a feature extractor", trust_remote_code=False)


def load_image_processor(name: str) -> Any | None:
    kind = AutoImageProcessor
    return _load(kind, name, PROCESSOR_FILES, "an image processor", trust_remote_code=False)


def load_processor(name: str) -> Any | None:
    """Loads a vision-language model's processor, which joins a tokenizer and an image processor."""
    kind = transformers.AutoProcessor
    try:
        processor = _load(kind, name, PROCESSOR_FILES, "a processor", trust_remote_code=False)
    except CommandError:
        if tokenizer_files(name):
            raise
        return None
    return processor if hasattr(processor, "image_processor") else None


def _load(kind: Any, name: str, own_files: Iterable[str], noun: str, **settings: Any) -> Any | None:
    with readable(name) as place:
        try:
            return kind.from_pretrained(place, **settings)
        except Exception as error:  # a wrong value in a file can raise anything
            if files := side_files_in(folder_of(name), own_files):
                raise unreadable(files, noun, error) from error
            return None
