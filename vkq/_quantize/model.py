"""Decides each layer's format, and quantizes a model layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch.nn import Embedding, Linear, Module

from vkq._experts import ExpertLinear
from vkq._format.schemes import DEFAULT_GROUP_SIZE, Scheme, check_sizes
from vkq._quantize.calibration import Batch, visit_in_running_order
from vkq._quantize.fitting import fit, round_to_nearest
from vkq._quantize.formats import WeightFormat
from vkq._quantize.gptq import InputStatistics
from vkq._quantize.layers import hold_codes, quantize_input

Layer: TypeAlias = Linear | Embedding
# Gets how much of the work is done, and how much there is.
Progress: TypeAlias = Callable[[int, int], None]


@dataclass(frozen=True)
class Recipe:
    scheme: Scheme
    embedding_bits: int | None
    group_size: int | None
    search: bool
    is_calibrated: bool

    def __post_init__(self) -> None:
        check_sizes(self.scheme, self.embedding_bits, self.group_size)
        if self.scheme.uses_codebook and not self.search:
            raise ValueError("a codebook's scales are always searched")

    def format_for(self, tied: list[Layer]) -> WeightFormat:
        """Of layers that share a weight, such as an embedding and a language model's head."""
        k, bits = tied[0].weight.shape[1], self.scheme.weight_bits
        if self.embedding_bits and any(isinstance(each, Embedding) for each in tied):
            bits = self.embedding_bits
        wanted = self.group_size or DEFAULT_GROUP_SIZE
        smaller = range(wanted // DEFAULT_GROUP_SIZE * DEFAULT_GROUP_SIZE, 0, -DEFAULT_GROUP_SIZE)
        group = next((size for size in (wanted, *smaller) if k % size == 0), None)
        bytes_have_groups = self.scheme.weight_bits == 8 and self.group_size is not None
        if group is None or (bits == 8 and not bytes_have_groups):
            return WeightFormat(8, k)
        uses_codebook = self.scheme.uses_codebook and bits == 4
        # XNNPACK refuses a negative scale, and a plain `quantize` must lower with any partitioner.
        is_signed = bits < 8 and (self.is_calibrated or self.scheme.uses_codebook)
        return WeightFormat(bits, group, uses_codebook, is_signed)


@torch.no_grad()
def quantize_layers(
    model: Module,
    layers: Mapping[str, Layer],
    recipe: Recipe,
    calibration: Batch | None,
    progress: Progress | None,
) -> None:
    for name, layer in layers.items():
        _check_weight(name, layer.weight)
    waiting = _tied_layers(layers)
    sizes = {layer: layer.weight.numel() for layer in waiting}
    total = sum(sizes.values())

    def quantize(layer: Layer, statistics: InputStatistics | None = None) -> None:
        if layer not in waiting:
            return
        tied = waiting[layer]
        weight, stored = layer.weight.detach(), recipe.format_for(tied)
        coded = (
            fit(weight, stored, statistics) if recipe.search else round_to_nearest(weight, stored)
        )
        for each in tied:
            del waiting[each]
            hold_codes(each, coded)
            if recipe.scheme.quantizes_inputs and isinstance(each, Linear):
                quantize_input(each)
        if progress:
            progress(total - sum(sizes[each] for each in waiting), total)

    if calibration is not None:
        linears = [
            layer for layer in waiting if isinstance(layer, Linear) and _has_one_input(layer)
        ]
        visit_in_running_order(model, calibration, linears, quantize)
    for layer in list(waiting):
        quantize(layer)


def _has_one_input(layer: Linear) -> bool:
    """Each expert has hidden units of its own, and a batch shows it too few to learn from."""
    return not isinstance(layer, ExpertLinear) or layer.shares_inputs


def _tied_layers(layers: Mapping[str, Layer]) -> dict[Layer, list[Layer]]:
    """For each layer, all that have its weight."""
    by_weight: dict[int, list[Layer]] = defaultdict(list)
    for layer in layers.values():
        by_weight[id(layer.weight)].append(layer)
    return {layer: by_weight[id(layer.weight)] for layer in layers.values()}


def _check_weight(name: str, weight: torch.Tensor) -> None:
    if weight.dtype == torch.float64:
        raise ValueError(f"the layer {name!r} is fp64: call model.float() before quantizing")
    if not all(extreme.isfinite() for extreme in weight.aminmax()):
        raise ValueError(f"the layer {name!r} has a weight that is infinite or NaN")
