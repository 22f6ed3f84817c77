"""Loads a checkpoint of GPTQ, AWQ, BitNet or compressed-tensors, without their GPU kernels."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import gcd
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import Embedding, Linear
from transformers.utils import cached_file

from vkq._models.checkpoints.layer_formats import LayerFormat, StoredLayer, Tensors, layer_format
from vkq._models.checkpoints.weight_files import shard_names
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.int8_inputs import quantize_input
from vkq._quantize.layers import hold_codes
from vkq._quantize.weight_format import CodedWeight, joined

# transformers renames layers as it loads them, and joins some, such as a mixture's experts. So each
# row of a quantized layer is loaded as its number, in the bits of a float that no weight reaches.
_FIRST_ROW = 0x7000_0000


@dataclass(frozen=True)
class QuantizedFolder:
    floats: dict[str, Tensor]  # with its rows' numbers in the place of each quantized weight
    layers: dict[str, StoredLayer]
    format: LayerFormat

    @staticmethod
    def read(name: str, settings: dict[str, Any]) -> "QuantizedFolder":
        stored = layer_format(settings)
        by_layer: dict[str, Tensors] = defaultdict(dict)
        for key, tensor in _all_tensors(name).items():
            layer, _, part = key.rpartition(".")
            by_layer[layer][part] = tensor
        floats: dict[str, Tensor] = {}
        layers, next_row = {}, _FIRST_ROW
        for layer, tensors in by_layer.items():
            if stored.marker in tensors and not stored.spares(layer, tensors):
                try:
                    layers[layer] = stored.read(tensors)
                except KeyError as error:
                    raise ValueError(f"{name}: the layer {layer} lacks {error}") from error
                rows, columns = layers[layer].codes.shape
                numbers = torch.arange(next_row, next_row + rows, dtype=torch.int32)
                tensors["weight"] = numbers.view(torch.float32)[:, None].expand(rows, columns)
                next_row += rows
            floats |= {f"{layer}.{part}".lstrip("."): each for part, each in tensors.items()}
        return QuantizedFolder(floats, layers, stored)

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
        # AutoGPTQ gives every layer a bias, of zeros if it had none.
        zeros = {
            key for key, each in self.floats.items() if key.endswith(".bias") and not each.any()
        }
        # transformers may have renamed the start of a key.
        ends = tuple(".".join(key.split(".")[-4:]) for key in zeros)
        unused = loaded[1]["unexpected_keys"]
        loaded[1]["unexpected_keys"] = [key for key in unused if not key.endswith(ends)]
        return loaded

    def restore_codes(self, model: Any) -> None:
        names = list(self.layers)
        heights = torch.tensor([len(each.codes) for each in self.layers.values()], dtype=torch.long)
        ends, unplaced = heights.cumsum(0), set(names)
        for layer, rows in list(_numbered_layers(model)):
            owners = torch.bucketize(rows, ends, right=True)
            own, places = owners.unique(return_inverse=True)
            # Each row's place once this layer's parts lie one below the other.
            order = rows - ends[owners] + heights[own].cumsum(0)[places]
            own_names = [names[index] for index in own]
            self._hold(layer, own_names, order)
            unplaced -= set(own_names)
        if unplaced:
            raise ValueError(f"{min(unplaced)} is quantized, and is no linear layer of the model")

    def _hold(self, layer: Linear | Embedding, names: list[str], row_order: Tensor) -> None:
        parts = [self.layers[name] for name in names]
        # With "activation order", a group's columns lie anywhere. They are put side by side.
        order = parts[0].groups.argsort(stable=True)
        whole = joined([_with_equal_groups(each, order) for each in parts])
        if whole is None or not all(each.groups.equal(parts[0].groups) for each in parts):
            raise ValueError(f"{names[0]} must be grouped as the rest of its layer: {names[-1]}")
        if not order.equal(torch.arange(len(order))):
            layer.register_buffer("input_order", order)
            layer.register_forward_pre_hook(_reorder_input)
        hold_codes(layer, whole.with_rows(row_order))
        if self.format.quantizes_inputs and isinstance(layer, Linear):
            quantize_input(layer, self.format.has_symmetric_inputs)


def _numbered_layers(model: Any) -> Iterator[tuple[Linear | Embedding, Tensor]]:
    """Yields each layer that was loaded from quantized ones, and its rows' numbers."""
    for name, layer in model.named_modules():
        if isinstance(layer, Linear | Embedding):
            bits = layer.weight.detach().view(torch.int32)
            rows = bits[:, 0].long() - _FIRST_ROW
            if (rows >= 0).all() and bits[:, 0].equal(bits[:, -1]):
                yield layer, rows
            elif (rows >= 0).any():
                raise ValueError(f"{name} is quantized only in part, or along its other dimension")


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


def _reorder_input(layer: torch.nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return args[0].index_select(-1, layer.get_buffer("input_order")), *args[1:]


def _with_equal_groups(stored: StoredLayer, order: Tensor) -> CodedWeight:
    """The last group may be short: 576 columns in groups of 128 become groups of 64."""
    size = gcd(*stored.groups.bincount().tolist())
    owners = stored.groups[order][::size].long()
    zeros = None if stored.zeros is None else stored.zeros[:, owners].to(torch.int8).contiguous()
    codes, scales = stored.codes[:, order].contiguous(), stored.scales[:, owners].float()
    return CodedWeight(IntegerFormat(stored.bits, size), codes, scales.contiguous(), zeros)
