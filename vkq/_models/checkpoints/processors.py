"""Loads a model's settings, and what turns audio and images into its inputs.

Each function returns None if the model was saved without that part. If its files are there and
cannot be loaded, it raises a ValueError that names them.
"""

from collections.abc import Iterable
from typing import Any

import transformers

# The name that transformers exports demands torchvision, which this class can do without.
from transformers.models.auto.image_processing_auto import AutoImageProcessor
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING

from vkq._files.side_files import (
    CONFIG,
    GENERATION_CONFIG,
    PROCESSOR_FILES,
    TOKENIZER_FILES,
    SideFiles,
    unreadable,
)


def load_generation_config(files: SideFiles) -> Any | None:
    noun = "generation settings"
    settings = _load(transformers.GenerationConfig, files, [GENERATION_CONFIG], noun)
    ends = getattr(settings, "eos_token_id", None) or []
    if not all(isinstance(each, int) for each in (ends if isinstance(ends, list) else [ends])):
        raise unreadable(
            files.matching([GENERATION_CONFIG]),
            noun,
            f"eos_token_id must be whole numbers, not {ends!r}",
        )
    return settings


def load_feature_extractor(files: SideFiles) -> Any | None:
    kind = transformers.AutoFeatureExtractor
    return _load(kind, files, PROCESSOR_FILES, "a feature extractor", trust_remote_code=False)


def load_image_processor(files: SideFiles) -> Any | None:
    kind = AutoImageProcessor
    noun = "an image processor"
    return _without_tiles(_load(kind, files, PROCESSOR_FILES, noun, trust_remote_code=False))


def load_processor(files: SideFiles, image_processor: Any = None) -> Any | None:
    """Loads a vision-language model's processor, which joins a tokenizer and an image processor."""
    if not files.matching(TOKENIZER_FILES):
        return None
    kind = _without_video(load_config(files)) or transformers.AutoProcessor
    processor = _load(kind, files, PROCESSOR_FILES, "a processor", trust_remote_code=False)
    if processor is None or not hasattr(processor, "image_processor"):
        return None
    processor.image_processor = image_processor or processor.image_processor
    return _without_tiles(processor)


def load_config(files: SideFiles) -> Any | None:
    noun = "a model's configuration"
    return _load(transformers.AutoConfig, files, [CONFIG], noun, trust_remote_code=False)


def _without_video(config: Any) -> Any | None:
    """Returns the model's class of processor with no part for video, which needs torchvision."""
    own = PROCESSOR_MAPPING.get(type(config), None)
    if own is None or own.get_attributes()[2:] != ["video_processor"]:
        return None
    kept = own.get_attributes()[:2]
    changes = {"get_attributes": classmethod(lambda _: kept), "video_processor": None}
    return type(own.__name__, (own,), changes | {"__module__": own.__module__})


def _without_tiles(processor: Any) -> Any:
    """Stops it from cutting an image into tiles, each of which would cost as much as the whole."""
    images = getattr(processor, "image_processor", processor)
    if hasattr(images, "do_image_splitting"):
        images.do_image_splitting = False
    return processor


def _load(
    kind: Any, files: SideFiles, own: Iterable[str], noun: str, **settings: Any
) -> Any | None:
    if not (own_files := files.matching(own)):
        return None
    try:
        return kind.from_pretrained(str(files.readable), **settings)
    except Exception as error:  # a wrong value in a file can raise anything
        raise unreadable(own_files, noun, error) from error
