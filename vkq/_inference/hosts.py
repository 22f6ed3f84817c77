"""Picks the transformers model that stands for a loaded file."""

from pathlib import Path
from typing import Any

from transformers import WhisperFeatureExtractor

from vkq._format import OUTPUT_NAMES
from vkq._inference.companions import Companions
from vkq._inference.device_models import DeviceModel, DualEncoderModel, OneCallModel
from vkq._inference.generative_models import (
    DecoderModel,
    EncoderDecoderModel,
)
from vkq._inference.program import LoadedProgram
from vkq._inference.vision_language_model import VisionLanguageModel
from vkq._inference.whisper_model import WhisperModel

# A kind whose file has one `forward` needs no entry.
_BY_KIND: dict[str | None, type[DeviceModel]] = {
    "decoder": DecoderModel,
    "encoder_decoder": EncoderDecoderModel,
    "vision_language": VisionLanguageModel,
    "dual_encoder": DualEncoderModel,
}


def host_for(program: LoadedProgram, tokenizer: Path | None) -> Any:
    """Returns the model. `tokenizer` is the folder of its companions, if not the one beside it."""
    if program.kind is None:
        raise ValueError(
            f"{program.path}: records no task, so it can only be called with tensors. "
            "A Hugging Face model gets one from `vkq export` or vkq.export_pretrained"
        )
    companions = Companions(program.absolute_path, tokenizer)
    host_class = _BY_KIND.get(program.kind, OneCallModel)
    is_speech = program.kind == "encoder_decoder" and program.main_input == "input_features"
    if is_speech and isinstance(companions.feature_extractor, WhisperFeatureExtractor):
        host_class = WhisperModel
    if OUTPUT_NAMES in program.constants and companions.config is None:
        raise companions.missing("config.json, which has the labels")
    # Pipelines tell by the name of a model's class whether they support it.
    names = getattr(companions.config, "architectures", None) or [host_class.__name__]
    return type(names[0], (host_class,), {"__module__": __name__})(program, companions)
