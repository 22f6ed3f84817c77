"""The architectures that transformers lists for the tasks that vkq supports."""

import inspect
from dataclasses import dataclass

import transformers
from transformers.models.auto import modeling_auto

TEXT_DECODERS = "Text decoders"
TEXT_ENCODERS = "Text encoders"
IMAGE_CLASSIFIERS = "Image classifiers"
_CLASSIFYING_DECODERS = "Decoders and encoder-decoders that classify"
_DOCUMENT_ENCODERS = "Encoders that can also take a layout or an image"
TEXT_GROUPS = (TEXT_ENCODERS, _DOCUMENT_ENCODERS, _CLASSIFYING_DECODERS)
_TEXT_HEADS = ("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING")
# Each group's heads, as the middle of a name such as MODEL_FOR_MASKED_LM_MAPPING_NAMES.
GROUPS = {
    TEXT_DECODERS: ("CAUSAL_LM",),
    TEXT_ENCODERS: ("MASKED_LM", *_TEXT_HEADS),
    IMAGE_CLASSIFIERS: ("IMAGE_CLASSIFICATION",),
    _DOCUMENT_ENCODERS: ("MASKED_LM", *_TEXT_HEADS),
    _CLASSIFYING_DECODERS: _TEXT_HEADS,
    "Encoder-decoders of text": ("SEQ_TO_SEQ_CAUSAL_LM",),
    "Vision-language models": ("IMAGE_TEXT_TO_TEXT",),
    "Dual encoders": ("ZERO_SHOT_IMAGE_CLASSIFICATION",),
    "Detectors": ("OBJECT_DETECTION",),
    "Depth estimators": ("DEPTH_ESTIMATION",),
    "Image segmenters": ("SEMANTIC_SEGMENTATION",),
    "Speech recognizers": ("CTC", "SPEECH_SEQ_2_SEQ"),
    "Audio classifiers": ("AUDIO_CLASSIFICATION",),
}
_BESIDE_TEXT = {"bbox", "xpath_tags_seq", "visual_feats", "pixel_values"}
# Parts for inputs that a file of text does not have. Export would refuse to lose them unasked.
LEFT_OUT = {
    "LukeForMaskedLM": "entity_predictions",
    "ModernVBertForMaskedLM": "vision_model",
    "UltraVBertForMaskedLM": "vision_model",
}


@dataclass(frozen=True)
class Architecture:
    group: str
    model_type: str  # as config.json has it
    class_name: str
    model_types: tuple[str, ...]  # all that have this class, the first one too


def architectures() -> list[Architecture]:
    """Returns each class once. Within a group, a model type has the first head that it can."""
    found: dict[str, Architecture] = {}
    for group, heads in GROUPS.items():
        classes = {kind: name for head in heads[::-1] for kind, name in _classes(head).items()}
        for model_type, name in sorted(classes.items()):
            if group not in TEXT_GROUPS or group == _text_group(model_type, name):
                key = f"{name} with images" if "IMAGE_TEXT_TO_TEXT" in heads else name
                alike = tuple(each for each in classes if classes[each] == name)
                found.setdefault(key, Architecture(group, model_type, name, alike))
    return list(found.values())


def _text_group(model_type: str, class_name: str) -> str:
    is_masked = model_type in _classes("MASKED_LM")
    if model_type in _classes("SEQ_TO_SEQ_CAUSAL_LM"):
        return _CLASSIFYING_DECODERS
    if model_type in _classes("CAUSAL_LM") and not is_masked:
        return _CLASSIFYING_DECODERS
    keywords = inspect.signature(getattr(transformers, class_name).forward).parameters
    return _DOCUMENT_ENCODERS if _BESIDE_TEXT & keywords.keys() else TEXT_ENCODERS


def _classes(head: str) -> dict[str, str]:
    listed = getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES")
    return {kind: each if isinstance(each, str) else each[0] for kind, each in listed.items()}
