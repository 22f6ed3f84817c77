"""Loads a model by name, from a folder or from a GGUF file."""

from pathlib import Path
from typing import Any

import torch
import transformers

from vkq._cli.output import CommandError, stage
from vkq._experts import replace_experts
from vkq._files.side_files import (
    CONFIG,
    check_downloaded,
    folder_of,
    readable,
    side_files_in,
    unreadable,
)
from vkq._models.checkpoints.processors import load_generation_config
from vkq._models.checkpoints.quantization_settings import quantization_settings
from vkq._models.checkpoints.quantized_folder import QuantizedFolder
from vkq._models.checkpoints.timm_backbones import replace_timm_resnet
from vkq._models.checkpoints.weight_files import check_weight_files
from vkq._models.left_out import listed
from vkq._quantize.layers import replace_conv1d

OTHERWISE = "export it with torch.export, and give vkq the .pt2"
_TRAINING_COUNTER = "num_batches_tracked"  # of a batch norm


def load_model(name: str, warnings: list[str] | None = None) -> Any:
    """Returns the model. Adds to `warnings` if the checkpoint has weights that the model lacks.

    Raises:
        CommandError: Names a file of the checkpoint that is damaged.
    """
    with readable(name) as place, stage(f"loading {name}"):
        if Path(name).is_file():
            return _load_gguf(name, Path(place))
        config = _load_config(name, place)
        generation_config = load_generation_config(name)
        try:
            model = _load_weights(name, place, config, [] if warnings is None else warnings)
        except Exception as error:  # transformers' errors name no file
            check_weight_files(folder_of(name))
            if isinstance(error, KeyError):  # such as a misspelt activation
                files = side_files_in(folder_of(name), [CONFIG])
                raise unreadable(files, "a model's configuration", error) from error
            raise
    # transformers reads these only if it also reads the weights.
    if generation_config is not None and model.can_generate():
        model.generation_config = generation_config
    return model


def _load_config(name: str, place: str) -> Any:
    if Path(name).is_dir() and not Path(name, CONFIG).exists():
        advice = "; name one of its .gguf files" if any(Path(name).glob("*.gguf")) else ""
        raise CommandError(f"{name}: the folder has no config.json{advice}")
    try:
        return transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    except Exception as error:  # a wrong value in the file can raise anything
        files = side_files_in(folder_of(name), [CONFIG])
        if not files:
            raise CommandError(str(error).partition("\n")[0]) from error
        raise unreadable(files, "a model's configuration", error) from error


def _load_weights(name: str, place: str, config: Any, warnings: list[str]) -> Any:
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    settings = quantization_settings(name, config)
    if settings is None or settings.get("quant_method") == "torchao":
        model, loading = kind.from_pretrained(
            place, dtype=torch.float32, output_loading_info=True, **replace_timm_resnet(config)
        )
        keys = sorted(loading["unexpected_keys"])
        if unused := [key for key in keys if not key.endswith(_TRAINING_COUNTER)]:
            warnings.append(f"{kind.__name__} has no use for the checkpoint's {listed(unused)}")
        return _checked(name, model, loading)
    folder = QuantizedFolder.read(name, settings)
    model = _checked(name, *folder.load_floats(kind, config))
    folder.restore_codes(model)
    # A model that was decoded and saved again may still have its quantizer's file beside it.
    model.config.quantization_config = settings if folder.layers else None
    return model


def _load_gguf(name: str, place: Path) -> Any:
    from vkq._models.checkpoints import gguf_file  # only this needs the gguf package

    check_downloaded(Path(name))
    tensors = gguf_file.all_tensors(Path(name))
    quantized = gguf_file.quantized_among(tensors)
    model = _checked(name, *gguf_file.load_decoded(place, tensors))
    gguf_file.restore_codes(model, quantized)
    model.config.quantization_config = {"quant_method": "gguf"} if quantized else None
    return model


def _checked(name: str, model: Any, loading: dict[str, Any]) -> Any:
    # wav2vec2 has one that only training reads, and that its checkpoints leave out.
    missing = sorted(key for key in loading["missing_keys"] if "masked_spec_embed" not in key)
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # many encoders are saved without it
    elif missing:
        raise CommandError(
            f"{name}: the checkpoint lacks {len(missing)} weights, such as {missing[0]}"
        )
    replace_conv1d(model)
    replace_experts(model)
    return model.eval()


def is_quantized(model: Any) -> bool:
    return getattr(model.config, "quantization_config", None) is not None
