"""Finds out what kind of model transformers has loaded, and has it quantized and exported."""

from argparse import Namespace
from typing import Any

from vkq._cli.arguments import DECODER_FLAGS, QUANTIZING_FLAGS, refuse_flags
from vkq._cli.output import CommandError
from vkq._files.text_folders import read_texts
from vkq._format.schemes import SPEECH_SCHEME
from vkq._models.checkpoints.loading import OTHERWISE, is_quantized, load_model
from vkq._models.data.images import image_files
from vkq._models.kinds.audio import SOUND_INPUTS, export_sound_model
from vkq._models.kinds.decoder import export_decoder
from vkq._models.kinds.dual_encoder import export_towers
from vkq._models.kinds.encoder_decoder import export_encoder_decoder
from vkq._models.kinds.image import export_image_model
from vkq._models.kinds.text_encoder import export_encoder
from vkq._models.kinds.vision_language import export_vision_language
from vkq._models.left_out import warnings_about_unexported
from vkq._models.traced import Exported


def export_pretrained(options: Namespace) -> Exported:
    warnings: list[str] = []
    model = load_model(options.model, warnings)
    if is_quantized(model):
        flags = QUANTIZING_FLAGS + ["scheme"] * (options.scheme != "float")
        refuse_flags(options, flags, "a checkpoint that is quantized already")
    exported = _export(model, options)
    exported.warnings.extend(warnings)
    if options.scheme != "int8":  # whose program has new weights of its own
        exported.warnings.extend(warnings_about_unexported(model, exported.programs.values()))
    return exported


def _export(model: Any, options: Namespace) -> Exported:
    source, generates = model.main_input_name, model.can_generate()
    if generates and model.config.is_encoder_decoder:
        _refuse(options, ["max_batch", "token_type_ids"], "an encoder-decoder model")
        if source in SOUND_INPUTS:
            options = Namespace(**vars(options) | {"scheme": options.scheme or SPEECH_SCHEME})
        return export_encoder_decoder(model, options)
    if source in SOUND_INPUTS:
        _refuse(
            options, ["max_tokens", "max_batch", "token_type_ids", *DECODER_FLAGS], "a sound model"
        )
        return export_sound_model(model, options)
    refuse_flags(options, ["max_seconds"], "a model that takes no sound")
    if (
        not generates
        and hasattr(model, "get_text_features")
        and hasattr(model, "get_image_features")
    ):
        _refuse(options, ["token_type_ids", *DECODER_FLAGS], "a model with two towers")
        return export_towers(model, options)
    if source == "pixel_values":
        refuse_flags(options, ["max_tokens", "token_type_ids", *DECODER_FLAGS], "an image model")
        return export_image_model(model, options, image_files(options.calibration or []))
    if source != "input_ids":
        raise CommandError(f"{options.model} takes no tokens, images or sound: {OTHERWISE}")
    if generates:
        _refuse(options, ["max_batch", "token_type_ids"], "a language model")
    else:
        _refuse(options, DECODER_FLAGS, "a text encoder")
    if generates and hasattr(model, "get_image_features"):
        return export_vision_language(model, options)
    text = read_texts(options.calibration) if options.calibration else None
    return (export_decoder if generates else export_encoder)(model, options, text)


def _refuse(options: Namespace, flags: list[str], subject: str) -> None:
    if options.scheme == "int8":
        raise CommandError(f"static int8 is for image models; for {subject}, use 8da8w or 8da4w")
    refuse_flags(options, flags, subject)
