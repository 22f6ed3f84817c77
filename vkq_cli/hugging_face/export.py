"""Quantizes and exports a language model, a text encoder or an image model from transformers."""

from argparse import Namespace

from vkq_cli.arguments import DECODER_FLAGS, QUANTIZING_FLAGS, refuse_flags
from vkq_cli.exported import Exported
from vkq_cli.hugging_face.checkpoint import OTHERWISE, is_quantized, load_model
from vkq_cli.hugging_face.decoders import export_decoder
from vkq_cli.hugging_face.encoders import export_encoder
from vkq_cli.hugging_face.image_models import export_image_model
from vkq_cli.hugging_face.images import image_files
from vkq_cli.hugging_face.texts import read_texts
from vkq_cli.output import CommandError


def export_pretrained(options: Namespace) -> Exported:
    model = load_model(options.model)
    if is_quantized(model):
        flags = QUANTIZING_FLAGS + ["scheme"] * (options.scheme != "float")
        refuse_flags(options, flags, "a checkpoint that is quantized already")
    if model.main_input_name == "pixel_values":
        refuse_flags(options, ["max_tokens", "token_type_ids", *DECODER_FLAGS], "an image model")
        return export_image_model(model, options, image_files(options.calibration or []))
    if model.main_input_name != "input_ids":
        raise CommandError(f"{options.model} takes neither tokens nor images: {OTHERWISE}")
    if options.scheme == "int8":
        raise CommandError("static int8 is for image models; for text, use 8da8w or 8da4w")
    text = read_texts(options.calibration) if options.calibration else None
    if model.can_generate():
        refuse_flags(options, ["max_batch", "token_type_ids"], "a language model")
        return export_decoder(model, options, text)
    refuse_flags(options, DECODER_FLAGS, "a text encoder")
    return export_encoder(model, options, text)
