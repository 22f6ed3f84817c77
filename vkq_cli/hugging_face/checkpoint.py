"""Loads a model and its tokenizer, by name or from a folder."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from vkq_cli.output import CommandError, stage

OTHERWISE = "export it with torch.export, and give vkq the .pt2"


def load_model(name: str) -> Any:
    if Path(name).is_dir() and not Path(name, "config.json").exists():
        raise CommandError(f"{name}: the folder has no config.json")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        cause = str(error).partition("\n")[0]
        message = f"{name}: no such file or folder, and no model on Hugging Face ({cause})"
        raise CommandError(cause if Path(name).is_dir() else message) from error
    if config.is_encoder_decoder:
        raise CommandError(f"{name} has an encoder and a decoder: {OTHERWISE}")
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    with stage(f"loading {name}"):
        model, loading = kind.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    missing = sorted(loading["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # many encoders are saved without it
    elif missing:
        raise CommandError(
            f"{name}: the checkpoint lacks {len(missing)} weights, such as {missing[0]}"
        )
    _replace_conv1d(model)
    return model.eval()


def _replace_conv1d(model: torch.nn.Module) -> None:
    """GPT-2's linear layers are transposed, and torchao would leave them in float."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):
            linear = torch.nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight = torch.nn.Parameter(layer.weight.T.contiguous())
            linear.bias = layer.bias
            model.set_submodule(name, linear)


def is_quantized(model: Any) -> bool:
    return getattr(model.config, "quantization_config", None) is not None


def load_tokenizer(name: str) -> Any | None:
    """None if the model was saved without one."""
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError):
        return None
    # With no files to read, transformers makes up one that has only its special tokens.
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) else None
