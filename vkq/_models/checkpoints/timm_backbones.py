"""Loads DETR's ResNet as transformers' own. Checkpoints name timm's, which needs torchvision."""

from typing import Any

import transformers

_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


def replace_timm_resnet(config: Any) -> dict[str, Any]:
    """Changes the configuration. Returns the keywords that `from_pretrained` then needs."""
    backbone = getattr(config, "backbone_config", None)
    is_timm = getattr(backbone, "model_type", "") == "timm_backbone"
    if (
        backbone is None
        or not is_timm
        or backbone.backbone not in _DEPTHS
        or getattr(config, "dilation", False)
    ):
        return {}
    depths = _DEPTHS[backbone.backbone]
    config.backbone_config = transformers.ResNetConfig(
        depths=depths, out_indices=list(backbone.out_indices)
    )

    names = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
    }
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for n in range(3):
        parts |= {
            f"conv{n + 1}": f"layer.{n}.convolution",
            f"bn{n + 1}": f"layer.{n}.normalization",
        }
    for stage in range(len(depths)):
        for old, new in parts.items():
            names[rf"layer{stage + 1}\.(\d+)\.{old}\."] = (
                rf"encoder.stages.{stage}.layers.\1.{new}."
            )
    return {"key_mapping": names}
