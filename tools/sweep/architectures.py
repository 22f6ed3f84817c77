"""The architectures that transformers lists for the tasks that vkq supports."""

from dataclasses import dataclass

from transformers.models.auto import modeling_auto

TEXT_DECODERS, TEXT_ENCODERS, IMAGE_CLASSIFIERS = (
    "Text decoders",
    "Text encoders",
    "Image classifiers",
)
_CLASSIFYING_DECODERS = "Decoders and encoder-decoders that classify"
_TEXT_HEADS = ("SEQUENCE_CLASSIFICATION", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING")
# Each group's heads, as the middle of a name such as MODEL_FOR_MASKED_LM_MAPPING_NAMES.
GROUPS = {
    TEXT_DECODERS: ("CAUSAL_LM",),
    TEXT_ENCODERS: ("MASKED_LM", *_TEXT_HEADS),
    IMAGE_CLASSIFIERS: ("IMAGE_CLASSIFICATION",),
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


@dataclass(frozen=True)
class Architecture:
    group: str
    model_type: str  # as config.json has it
    class_name: str


def architectures() -> list[Architecture]:
    """Returns each class once. Within a group, a model type has the first head that it can."""
    generating = _classes("CAUSAL_LM").keys() | _classes("SEQ_TO_SEQ_CAUSAL_LM").keys()
    not_encoders = generating - _classes("MASKED_LM").keys()
    found: dict[str, Architecture] = {}
    for group, heads in GROUPS.items():
        classes = {kind: name for head in heads[::-1] for kind, name in _classes(head).items()}
        for model_type, name in sorted(classes.items()):
            if heads[-1] in _TEXT_HEADS and (model_type in not_encoders) == (group == TEXT_ENCODERS):
                continue
            key = f"{name} with images" if "IMAGE_TEXT_TO_TEXT" in heads else name
            found.setdefault(key, Architecture(group, model_type, name))
    return list(found.values())


def _classes(head: str) -> dict[str, str]:
    listed = getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES")
    return {kind: each if isinstance(each, str) else each[0] for kind, each in listed.items()}
