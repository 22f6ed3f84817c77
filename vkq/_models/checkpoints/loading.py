"""Loads a model by name, from a folder or from a GGUF file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from vkq._experts import replace_experts
from vkq._files.side_files import CONFIG, SideFiles, check_downloaded, unreadable
from vkq._models.checkpoints.finding import find_folder
from vkq._models.checkpoints.processors import load_config, load_generation_config
from vkq._models.checkpoints.quantization_settings import quantization_settings
from vkq._models.checkpoints.quantized_folder import QuantizedFolder
from vkq._models.checkpoints.timm_backbones import replace_timm_resnet
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.checkpoints.weight_files import check_weight_files
from vkq._progress import stage
from vkq._quantize.conv1d import replace_conv1d

_TRAINING_COUNTER = "num_batches_tracked"  # of a batch norm


@dataclass
class Checkpoint:
    name: str
    files: SideFiles
    model: Any
    unused_weights: list[str]  # that the checkpoint has, and the model lacks

    @property
    def is_quantized(self) -> bool:
        return getattr(self.model.config, "quantization_config", None) is not None

    @cached_property
    def tokenizer(self) -> Any | None:
        if not Path(self.name).is_file():
            return load_tokenizer(self.files)
        from vkq._models.checkpoints.gguf_file import has_vocabulary

        gguf = Path(self.name)
        return load_tokenizer(self.files, gguf) if has_vocabulary(gguf) else None


def load_checkpoint(name: str) -> Checkpoint:
    """Loads the model in eval mode, with fp32 weights or with the codes that it has.

    Raises:
        ValueError: Names a file of the checkpoint that is damaged.
    """
    files = SideFiles(find_folder(name))
    with stage(f"loading {name}"):
        if Path(name).is_file():
            return Checkpoint(name, files, _load_gguf(Path(name), files), [])
        config, generation_config = load_config(files), load_generation_config(files)
        if config is None:
            advice = "; name one of its .gguf files" if files.matching(["*.gguf"]) else ""
            raise ValueError(f"{name}: the folder has no config.json{advice}")
        try:
            model, unused = _load_weights(name, files, config)
        except Exception as error:  # transformers' errors name no file
            check_weight_files(files.folder)
            if isinstance(error, KeyError):  # such as a misspelt activation
                noun = "a model's configuration"
                raise unreadable(files.matching([CONFIG]), noun, error) from error
            raise
    # transformers reads these only if it also reads the weights.
    if generation_config is not None and model.can_generate():
        model.generation_config = generation_config
    return Checkpoint(name, files, model, unused)


def _load_weights(name: str, files: SideFiles, config: Any) -> tuple[Any, list[str]]:
    """Returns the model, and the names of the weights that it has no use for."""
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    settings = quantization_settings(files.folder, config)
    place = str(files.readable) if Path(name).exists() else name
    if settings is None or settings.get("quant_method") == "torchao":
        renamed = replace_timm_resnet(config)
        model, loading = kind.from_pretrained(
            place, config=config, dtype=torch.float32, output_loading_info=True, **renamed
        )
        unused = (key for key in loading["unexpected_keys"] if not key.endswith(_TRAINING_COUNTER))
        return _checked(name, model, loading), sorted(unused)
    folder = QuantizedFolder.read(name, settings)
    model = _checked(name, *folder.load_floats(kind, config))
    folder.restore_codes(model)
    # A model that was decoded and saved again may still have its quantizer's file beside it.
    model.config.quantization_config = settings if folder.layers else None
    return model, []


def _load_gguf(path: Path, files: SideFiles) -> Any:
    from vkq._models.checkpoints import gguf_file  # only this needs the gguf package

    check_downloaded(path)
    tensors = gguf_file.all_tensors(path)
    quantized = gguf_file.quantized_among(tensors)
    model = _checked(str(path), *gguf_file.load_decoded(files.readable / path.name, tensors))
    gguf_file.restore_codes(model, quantized)
    model.config.quantization_config = {"quant_method": "gguf"} if quantized else None
    return model


def _checked(name: str, model: Any, loading: dict[str, Any]) -> Any:
    # wav2vec2 has one that only training reads, and that its checkpoints leave out.
    missing = sorted(key for key in loading["missing_keys"] if "masked_spec_embed" not in key)
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # many encoders are saved without it
    elif missing:
        raise ValueError(
            f"{name}: the checkpoint lacks {len(missing)} weights, such as {missing[0]}"
        )
    replace_conv1d(model)
    replace_experts(model)
    return model.eval()
