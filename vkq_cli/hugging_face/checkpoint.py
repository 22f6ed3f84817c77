"""Loads a model by name, from a folder or from a GGUF file."""

from pathlib import Path
from typing import Any

import torch
import transformers

from vkq._experts import replace_experts
from vkq._quantize.layers import replace_conv1d
from vkq_cli.hugging_face.left_out import listed
from vkq_cli.hugging_face.quantized import gguf_file
from vkq_cli.hugging_face.quantized.folder import QuantizedFolder
from vkq_cli.hugging_face.timm_backbones import replace_timm_resnet
from vkq_cli.output import CommandError, stage

OTHERWISE = "export it with torch.export, and give vkq the .pt2"
_TRAINING_COUNTER = "num_batches_tracked"  # of a batch norm


def load_model(name: str, warnings: list[str] | None = None) -> Any:
    """Adds to `warnings` if the checkpoint has weights that the model does not."""
    if Path(name).is_file():
        return _load_gguf(Path(name))
    config = _load_config(name)
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    settings = getattr(config, "quantization_config", None)
    with stage(f"loading {name}"):
        if settings is None or settings.get("quant_method") == "torchao":
            model, loading = kind.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **replace_timm_resnet(config)
            )
            keys = sorted(loading["unexpected_keys"])
            unused = [key for key in keys if not key.endswith(_TRAINING_COUNTER)]
            if unused and warnings is not None:
                warnings.append(f"{kind.__name__} has no use for the checkpoint's {listed(unused)}")
            return _checked(name, model, loading)
        folder = QuantizedFolder.read(name, settings)
        model = _checked(name, *folder.load_floats(kind, config))
        folder.restore_codes(model)
    model.config.quantization_config = settings
    return model


def _load_config(name: str) -> Any:
    if Path(name).is_dir() and not Path(name, "config.json").exists():
        advice = "; name one of its .gguf files" if any(Path(name).glob("*.gguf")) else ""
        raise CommandError(f"{name}: the folder has no config.json{advice}")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        raise CommandError(str(error).partition("\n")[0]) from error
    return config


def _load_gguf(path: Path) -> Any:
    with stage(f"loading {path}"):
        tensors = gguf_file.all_tensors(path)
        quantized = gguf_file.quantized_among(tensors)
        model = _checked(str(path), *gguf_file.load_decoded(path, tensors))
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
