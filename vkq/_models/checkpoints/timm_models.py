"""Loads timm's ResNets as transformers' own, since timm needs torchvision and vkq does not.

They are classifiers such as timm/resnet18.a1_in1k, and the backbone of DETR. transformers loads any
other model of timm through that package.
"""

import json
from collections.abc import Mapping
from typing import Any

import transformers
from PIL import Image

from vkq._files.side_files import CONFIG, SideFiles

# The kind of their blocks, and the blocks in each stage.
_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}


class TimmClassifier:
    """A ResNet that timm saved: its configuration, its processor, and its weights' new names."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        labels = settings.get("label_names") or range(settings["num_classes"])
        names = [each if isinstance(each, str) else f"LABEL_{each}" for each in labels]
        self.config = _resnet_config(
            settings["architecture"],
            id2label=dict(enumerate(names)),
            architectures=["ResNetForImageClassification" if names else "ResNetModel"],
        )
        self.key_mapping = _new_names("^", "resnet.") | {r"^fc\.": "classifier.1."}
        images = settings["pretrained_cfg"]
        self.image_processor = transformers.ConvNextImageProcessorPil(
            size={"shortest_edge": images["input_size"][-1]},
            crop_pct=images["crop_pct"],
            resample=Image.Resampling[images["interpolation"].upper()],
            image_mean=images["mean"],
            image_std=images["std"],
        )

    @staticmethod
    def find(files: SideFiles) -> "TimmClassifier | None":
        """Returns None for any other model, and for a ResNet with settings of its own."""
        if not files.matching([CONFIG]):
            return None
        settings = json.loads((files.readable / CONFIG).read_bytes())
        if settings.get("architecture") not in _RESNETS or settings.get("model_args"):
            return None
        images = settings.get("pretrained_cfg", {})
        channels, height, width = images.get("input_size", (0, 0, 0))
        # From a side of 384 on, this processor stretches an image where timm crops it.
        is_cropped = images.get("crop_mode", "center") == "center" and height == width < 384
        is_plain = settings.get("global_pool", "avg") == "avg" and "num_classes" in settings
        return TimmClassifier(settings) if channels == 3 and is_cropped and is_plain else None


def replace_timm_backbone(config: Any) -> dict[str, str] | None:
    """Changes a detector's configuration. Returns the `key_mapping` that its weights then need."""
    backbone: Any = getattr(config, "backbone_config", None)
    is_timm = getattr(backbone, "model_type", "") == "timm_backbone"
    if not is_timm or backbone.backbone not in _RESNETS or getattr(config, "dilation", False):
        return None
    config.backbone_config = _resnet_config(backbone.backbone, out_indices=[*backbone.out_indices])
    return _new_names(r"model\.", "model.")


def _resnet_config(architecture: str, **settings: Any) -> Any:
    block, depths = _RESNETS[architecture]
    widths = [width * (4 if block == "bottleneck" else 1) for width in (64, 128, 256, 512)]
    return transformers.ResNetConfig(
        layer_type=block, depths=depths, hidden_sizes=widths, **settings
    )


def _new_names(old_prefix: str, new_prefix: str) -> dict[str, str]:
    """Returns patterns for timm's names, and transformers' name for each."""
    names = {
        r"conv1\.": "embedder.embedder.convolution.",
        r"bn1\.": "embedder.embedder.normalization.",
    }
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for n in range(3):
        parts |= {
            f"conv{n + 1}": f"layer.{n}.convolution",
            f"bn{n + 1}": f"layer.{n}.normalization",
        }
    for stage in range(4):
        for old, new in parts.items():
            names[rf"layer{stage + 1}\.(\d+)\.{old}\."] = (
                rf"encoder.stages.{stage}.layers.\1.{new}."
            )
    return {old_prefix + old: new_prefix + new for old, new in names.items()}
