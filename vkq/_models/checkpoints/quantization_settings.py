"""Finds out how a checkpoint was quantized: from config.json, and from its quantizer's own file."""

from pathlib import Path
from typing import Any

from vkq._files.side_files import read_json

# The files of AutoGPTQ and AutoAWQ. Older releases leave config.json as the float model had it.
_METHODS = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
_AWQ_KEYS = {"w_bit": "bits", "q_group_size": "group_size"}
_MODEL_OPTIMIZER = "hf_quant_config.json"


def quantization_settings(folder: Path, config: Any) -> dict[str, Any] | None:
    """Returns a `quantization_config` as transformers spells it, or None for a float model."""
    settings: dict[str, Any] | None = getattr(config, "quantization_config", None)
    for file, method in _METHODS.items():
        if (settings or {}).get("quant_method", method) == method and (
            path := folder / file
        ).exists():
            own = {_AWQ_KEYS.get(key, key): value for key, value in read_json(path).items()}
            return {"quant_method": method} | own | (settings or {})
    if settings is None and (path := folder / _MODEL_OPTIMIZER).exists():
        raise ValueError(f"{path}: vkq cannot read weights that NVIDIA's Model Optimizer made")
    return settings
