"""Loads what turns sound, or a chat with images, into a model's inputs."""

from typing import Any

import transformers


def load_feature_extractor(name: str) -> Any | None:
    """None if the model was saved without one."""
    try:
        return transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):
        return None


def load_processor(name: str) -> Any | None:
    """None if the model was saved without one, or it needs a package that is not installed."""
    try:
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError):
        return None
    return processor if hasattr(processor, "image_processor") else None
