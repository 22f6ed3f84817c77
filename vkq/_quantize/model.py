"""Quantizes a model's weights, layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import torch
from torch.nn import Embedding, EmbeddingBag, Linear, Module

from vkq._experts import ExpertLinear, replace_experts
from vkq._format.schemes import SCHEMES, check_choice
from vkq._progress import Progress
from vkq._quantize.batches import Batch
from vkq._quantize.calibration import visit_with_inputs
from vkq._quantize.conv1d import replace_conv1d
from vkq._quantize.coverage import CONVOLUTIONS, log_floats, quantizable_layers, quantizable_weights
from vkq._quantize.gptq import InputStatistics
from vkq._quantize.int8_inputs import quantize_input
from vkq._quantize.layers import hold_channel_codes, hold_codes
from vkq._quantize.recipe import Recipe
from vkq._quantize.scheme_choice import FLOAT, GROUP, GROUPED, SchemeChoice
from vkq.nn import QuantizedEmbeddingBag

Layer: TypeAlias = Linear | Embedding


def quantize(
    model: Module,
    scheme: str,
    *,
    embeddings: bool = True,
    filter_fn: Callable[[Module, str], bool] | None = None,
    schemes: Mapping[str, str] | None = None,
    calibration: Batch | Iterable[Any] | None = None,
    embedding_bits: int | None = None,
    group_size: int | None = None,
    search: bool = True,
    progress: Progress | None = None,
) -> Module:
    """Quantizes a model's weights in place.

    It takes linear layers, experts, embeddings and their bags, recurrent layers and convolutions.
    A convolution gets 8 bits, with a scale for each output channel. Other weights go in groups, and
    each group gets the scale with the least error. Quantized layers stay as they are. What stays in
    float is logged, and `left_in_float` lists it.

    Args:
        scheme: Such as "8da4w", "8w" or "codebook4".
        embeddings: False keeps the embeddings in float.
        filter_fn: Gets each layer and its dotted name, and returns False to keep it in float.
        schemes: Other schemes, or "float", for some layers. A key is a module's name, which covers
            all in it, or else a pattern such as "mlp.down*". The last key that matches counts.
        calibration: The model's inputs, for GPTQ on linear layers: a DataLoader or any iterable of
            batches, or one batch. That is a tensor, a tuple of arguments, a dictionary of keywords,
            or a function that runs the model's parts itself, and it is run twice.
        embedding_bits: 3, 4, 5, 6 or 8, for embeddings and a head that is tied to one.
        group_size: How many weights share a scale; 32 by default.
        search: False rounds to nearest instead, as torchao does.
        progress: Is called after each linear layer or embedding, with the work done and its total.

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

    @cache
    def recipe_of(name: str) -> Recipe:
        own, group = (SCHEMES["8w"], GROUP) if name == GROUPED else (SCHEMES[name], group_size)
        return Recipe(own, embedding_bits, group, search, calibration is not None)

    choice = SchemeChoice(model, scheme, filter_fn, schemes, [*SCHEMES, GROUPED, FLOAT])
    for name in {scheme, *(schemes or {}).values()} - {FLOAT}:
        recipe_of(name)  # so that a wrong argument changes nothing
    replace_conv1d(model)
    replace_experts(model)
    recipes = {}
    for name, layer in quantizable_layers(model).items():
        is_wanted = embeddings or not isinstance(layer, Embedding | EmbeddingBag)
        if is_wanted and (own := choice.of_layer(layer, name)) != FLOAT:
            for weight in quantizable_weights(layer):
                _check_weight(name, layer.get_parameter(weight))
            recipes[layer] = recipe_of(own)

    matrices = {each: own for each, own in recipes.items() if isinstance(each, Linear | Embedding)}
    _quantize_matrices(model, matrices, calibration, progress)
    for layer, recipe in recipes.items():
        if layer not in matrices:
            _quantize_other_layer(layer, recipe)
    log_floats(model, is_surprise=filter_fn is None)
    return model


@torch.no_grad()
def _quantize_matrices(
    model: Module,
    recipes: Mapping[Layer, Recipe],
    calibration: Batch | Iterable[Any] | None,
    progress: Progress | None,
) -> None:
    waiting = _tied_layers(recipes)
    sizes = {layer: layer.weight.numel() for layer in waiting}
    total = sum(sizes.values())

    def quantize_layer(layer: Layer, statistics: InputStatistics | None = None) -> None:
        if layer not in waiting:
            return
        tied = waiting[layer]
        recipe = max((recipes[each] for each in tied), key=lambda own: own.scheme.weight_bits)
        weight = layer.weight.detach()
        stored = recipe.format_for(weight, any(isinstance(each, Embedding) for each in tied))
        if statistics and len(tied) == 1:  # the others have other inputs
            weight = statistics.undoing_drift(weight)
        coded = recipe.coded(weight, stored, statistics)
        for each in tied:
            del waiting[each]
            hold_codes(each, coded)
            if recipes[each].scheme.quantizes_inputs and isinstance(each, Linear):
                quantize_input(each)
        if progress:
            progress(total - sum(sizes[each] for each in waiting), total)

    if calibration is not None:
        linears = [
            layer for layer in waiting if isinstance(layer, Linear) and _has_one_input(layer)
        ]
        visit_with_inputs(model, calibration, linears, quantize_layer)
    for layer in list(waiting):
        quantize_layer(layer)


@torch.no_grad()
def _quantize_other_layer(layer: Module, recipe: Recipe) -> None:
    if isinstance(layer, CONVOLUTIONS):
        hold_channel_codes(layer, recipe.search)
    elif isinstance(layer, EmbeddingBag):
        bits = recipe.embedding_bits or recipe.scheme.weight_bits
        _become(layer, QuantizedEmbeddingBag.from_float(layer, 8 if bits > 4 else 4, recipe.search))
    else:  # a recurrent kernel reads only integers
        integers = replace(recipe, scheme=replace(recipe.scheme, weight_format="integer"))
        for name in quantizable_weights(layer):
            weight = layer.get_parameter(name).detach()
            hold_codes(layer, integers.coded(weight, integers.format_for(weight)), name)


def _become(layer: Module, other: Module) -> None:
    """Changes the layer in place, since it may be the whole model. It keeps its hooks and mode."""
    kept = {
        name: held for name, held in vars(layer).items() if "hook" in name or name == "training"
    }
    layer.__class__, layer.__dict__ = other.__class__, vars(other) | kept


def _has_one_input(layer: Linear) -> bool:
    """Each expert has hidden units of its own, and a batch shows it too few to learn from."""
    return not isinstance(layer, ExpertLinear) or layer.shares_inputs


def _tied_layers(layers: Collection[Layer]) -> dict[Layer, list[Layer]]:
    """Returns for each layer all the layers that have its weight."""
    by_weight: dict[int, list[Layer]] = defaultdict(list)
    for layer in layers:
        by_weight[id(layer.weight)].append(layer)
    return {layer: by_weight[id(layer.weight)] for layer in layers}


def _check_weight(name: str, weight: torch.Tensor) -> None:
    if weight.dtype == torch.float64:
        raise ValueError(f"the layer {name!r} is fp64: call model.float() before quantizing")
    if not all(extreme.isfinite() for extreme in weight.aminmax()):
        raise ValueError(f"the layer {name!r} has a weight that is infinite or NaN")
