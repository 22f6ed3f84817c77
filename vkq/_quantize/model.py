"""Decides each layer's format, and quantizes a model layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch.nn import Embedding, Linear, Module

from vkq._experts import ExpertLinear, replace_experts
from vkq._format.schemes import DEFAULT_GROUP_SIZE, SCHEMES, Scheme, check_choice, check_sizes
from vkq._progress import Progress
from vkq._quantize.calibration import Batch, visit_in_running_order
from vkq._quantize.conv1d import replace_conv1d
from vkq._quantize.fitting import fit, round_to_nearest
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.gptq import InputStatistics
from vkq._quantize.int8_inputs import quantize_input
from vkq._quantize.layers import has_float_rows, hold_codes
from vkq._quantize.weight_format import WEIGHT_FORMATS, WeightFormat

Layer: TypeAlias = Linear | Embedding


@dataclass(frozen=True)
class Recipe:
    scheme: Scheme
    embedding_bits: int | None
    group_size: int | None
    search: bool
    is_calibrated: bool

    def __post_init__(self) -> None:
        check_sizes(self.scheme, self.embedding_bits, self.group_size)
        if self.scheme.weight_format != "integer" and not self.search:
            raise ValueError(f"a {self.scheme.weight_format}'s scales are always searched")

    def format_for(self, tied: list[Layer]) -> WeightFormat:
        """Returns the format for layers that share a weight, such as an embedding and a head."""
        k, bits = tied[0].weight.shape[1], self.scheme.weight_bits
        if self.embedding_bits and any(isinstance(each, Embedding) for each in tied):
            bits = self.embedding_bits
        wanted = self.group_size or DEFAULT_GROUP_SIZE
        smaller = range(wanted // DEFAULT_GROUP_SIZE * DEFAULT_GROUP_SIZE, 0, -DEFAULT_GROUP_SIZE)
        group = next((size for size in (wanted, *smaller) if k % size == 0), None)
        bytes_have_groups = self.scheme.weight_bits == 8 and self.group_size is not None
        if group is None or (bits == 8 and not bytes_have_groups):
            return IntegerFormat(8, k)
        own = WEIGHT_FORMATS.all()[self.scheme.weight_format]
        # A plain `quantize` must lower with any partitioner.
        is_signed = bits < 8 and (self.is_calibrated or own.is_vkq_only)
        return (own if bits == self.scheme.weight_bits else IntegerFormat)(bits, group, is_signed)


def quantize(
    model: Module,
    scheme: str,
    *,
    embeddings: bool = True,
    filter_fn: Callable[[Module, str], bool] | None = None,
    calibration: Batch | None = None,
    embedding_bits: int | None = None,
    group_size: int | None = None,
    search: bool = True,
    progress: Progress | None = None,
) -> Module:
    """Quantizes a model's linear layers, experts and embeddings in place.

    Each group of weights gets the scale with the least error. Quantized layers stay as they are.

    Args:
        scheme: Such as "8da4w", "8w" or "codebook4".
        embeddings: False keeps the embeddings in float.
        filter_fn: Gets each layer and its dotted name, and returns False to keep it in float.
        calibration: One batch of the model's inputs, for GPTQ: a tensor, a tuple of arguments, a
            dictionary of keywords, or a function that runs the model's parts itself. It is run
            twice.
        embedding_bits: 3, 4, 5, 6 or 8, for embeddings and a head that is tied to one.
        group_size: How many weights share a scale; 32 by default.
        search: False rounds to nearest instead, as torchao does.
        progress: Is called after each layer, with the work done and its total.

    Returns:
        The same model.

    Raises:
        ValueError: An argument is wrong, or a weight is fp64, infinite or NaN.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Linear(64, 8))
        >>> model = recipes.quantize(model, "8da4w", calibration=torch.randn(32, 64))
    """
    check_choice("scheme", scheme, SCHEMES)
    if calibration is not None and not search:
        raise ValueError("calibration needs search=True")
    recipe = Recipe(SCHEMES[scheme], embedding_bits, group_size, search, calibration is not None)
    replace_conv1d(model)
    replace_experts(model)
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, Linear | Embedding)
        and (embeddings or isinstance(layer, Linear))
        and has_float_rows(layer)
        and (filter_fn is None or filter_fn(layer, name))
    }
    _quantize_layers(model, layers, recipe, calibration, progress)
    return model


@torch.no_grad()
def _quantize_layers(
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

    def quantize_layer(layer: Layer, statistics: InputStatistics | None = None) -> None:
        if layer not in waiting:
            return
        tied = waiting[layer]
        weight, stored = layer.weight.detach(), recipe.format_for(tied)
        if statistics and len(tied) == 1:  # the others have other inputs
            weight = statistics.undoing_drift(weight)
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
        visit_in_running_order(model, calibration, linears, quantize_layer)
    for layer in list(waiting):
        quantize_layer(layer)


def _has_one_input(layer: Linear) -> bool:
    """Each expert has hidden units of its own, and a batch shows it too few to learn from."""
    return not isinstance(layer, ExpertLinear) or layer.shares_inputs


def _tied_layers(layers: Mapping[str, Layer]) -> dict[Layer, list[Layer]]:
    """Returns for each layer all the layers that have its weight."""
    by_weight: dict[int, list[Layer]] = defaultdict(list)
    for layer in layers.values():
        by_weight[id(layer.weight)].append(layer)
    return {layer: by_weight[id(layer.weight)] for layer in layers.values()}


def _check_weight(name: str, weight: torch.Tensor) -> None:
    if weight.dtype == torch.float64:
        raise ValueError(f"the layer {name!r} is fp64: call model.float() before quantizing")
    if not all(extreme.isfinite() for extreme in weight.aminmax()):
        raise ValueError(f"the layer {name!r} has a weight that is infinite or NaN")
