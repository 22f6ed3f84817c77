"""Loads a checkpoint of GPTQ, AWQ or compressed-tensors, with no need for their GPU kernels."""

import copy
from collections import defaultdict
from dataclasses import dataclass
from math import gcd
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers.utils import cached_file

from vkq._models.checkpoints.layer_formats import StoredLayer, Tensors, layer_format
from vkq._models.checkpoints.weight_files import shard_names
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.int8_inputs import quantize_input
from vkq._quantize.layers import hold_codes
from vkq._quantize.weight_format import CodedWeight


@dataclass(frozen=True)
class QuantizedFolder:
    floats: dict[str, Tensor]  # with zeros in the place of each quantized weight
    layers: dict[str, StoredLayer]
    quantizes_inputs: bool

    @staticmethod
    def read(name: str, settings: dict[str, Any]) -> "QuantizedFolder":
        stored = layer_format(settings)
        by_layer: dict[str, Tensors] = defaultdict(dict)
        for key, tensor in _all_tensors(name).items():
            layer, _, part = key.rpartition(".")
            by_layer[layer][part] = tensor
        floats: dict[str, Tensor] = {}
        layers = {}
        for layer, tensors in by_layer.items():
            if stored.marker in tensors:
                try:
                    layers[layer] = stored.read(tensors)
                except KeyError as error:
                    raise ValueError(f"{name}: the layer {layer} lacks {error}") from error
                tensors["weight"] = torch.zeros(1).expand(layers[layer].codes.shape)
            floats |= {f"{layer}.{part}".lstrip("."): each for part, each in tensors.items()}
        return QuantizedFolder(floats, layers, stored.quantizes_inputs)

    def load_floats(self, kind: Any, config: Any) -> tuple[Any, Any]:
        """The model, and transformers' report on loading it."""
        plain = copy.deepcopy(config)
        vars(plain).pop("quantization_config", None)
        loaded: tuple[Any, Any] = kind.from_pretrained(
            None,
            config=plain,
            state_dict=self.floats,
            dtype=torch.float32,
            output_loading_info=True,
        )
        return loaded

    def restore_codes(self, model: Any) -> None:
        modules = dict(model.named_modules())
        for name, stored in self.layers.items():
            layer = modules.get(name)
            if not isinstance(layer, torch.nn.Linear | torch.nn.Embedding):
                raise ValueError(f"{name} is quantized, and is no linear layer of the model")
            # With "activation order", a group's columns lie anywhere. They are put side by side.
            order = stored.groups.argsort(stable=True)
            if not order.equal(torch.arange(len(order))):
                layer.register_buffer("input_order", order)
                layer.register_forward_pre_hook(_reorder_input)
            hold_codes(layer, _with_equal_groups(stored, order))
            if self.quantizes_inputs and isinstance(layer, torch.nn.Linear):
                quantize_input(layer)


def _all_tensors(name: str) -> dict[str, Tensor]:
    index = cached_file(
        name, "model.safetensors.index.json", _raise_exceptions_for_missing_entries=False
    )
    tensors: dict[str, Tensor] = {}
    for shard in shard_names(Path(index)) if index else ["model.safetensors"]:
        try:
            tensors |= load_file(cached_file(name, shard))
        except OSError as error:
            raise ValueError(f"{name}: {shard} is missing or damaged") from error
    return tensors


def _reorder_input(layer: torch.nn.Module, args: tuple[Tensor]) -> Tensor:
    return args[0].index_select(-1, layer.get_buffer("input_order"))


def _with_equal_groups(stored: StoredLayer, order: Tensor) -> CodedWeight:
    """The last group may be short: 576 columns in groups of 128 become groups of 64."""
    size = gcd(*stored.groups.bincount().tolist())
    owners = stored.groups[order][::size].long()
    zeros = None if stored.zeros is None else stored.zeros[:, owners].to(torch.int8).contiguous()
    codes, scales = stored.codes[:, order].contiguous(), stored.scales[:, owners].float()
    return CodedWeight(IntegerFormat(stored.bits, size), codes, scales.contiguous(), zeros)
