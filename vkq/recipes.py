"""The usual ways to quantize and export a model for vkq, with torchao's and ExecuTorch's tools."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.nn import Embedding, Linear, Module
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

import vkq_schemes
from vkq._quantized_layers import has_float_rows, quantize_input, quantize_weight
from vkq._static_int8 import with_observers

__all__ = ["SCHEMES", "export_decoder", "quantize", "quantize_static"]

SCHEMES = tuple(vkq_schemes.SCHEMES)


def quantize(
    model: Module,
    scheme: str,
    embeddings: bool = True,
    *,
    filter_fn: Callable[[Module, str], bool] | None = None,
) -> Module:
    """Quantizes linear layers and embeddings in place, and leaves quantized ones as they are.

    4-bit weights have groups of 32; a layer whose rows have none gets 8 bits. `filter_fn` gets each
    such layer and its dotted name, as torchao's does, and returns False to keep it in float.
    """
    if scheme not in SCHEMES:
        raise ValueError(f"unknown scheme {scheme!r}: use one of {', '.join(SCHEMES)}")
    kinds = (Linear, Embedding) if embeddings else (Linear,)
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, kinds)
        and has_float_rows(layer)
        and (filter_fn is None or filter_fn(layer, name))
    }
    for name, layer in layers.items():
        if layer.weight.dtype == torch.float64:
            raise ValueError(f"the layer {name!r} is fp64: call model.float() before quantizing")
    chosen = vkq_schemes.SCHEMES[scheme]
    for layer in layers.values():
        quantize_weight(layer, chosen.weight_bits)
        if chosen.quantizes_inputs and isinstance(layer, Linear):
            quantize_input(layer)
    return model


def quantize_static(
    model: Module,
    batches: Iterable[torch.Tensor],
    per_channel: bool = True,
    dynamic_shapes: Any = None,
) -> Module:
    """PT2E's static int8, calibrated on `batches`, for a model that takes one tensor."""
    calibration = list(batches)
    if not calibration:
        raise ValueError("static int8 needs at least one batch to calibrate on")
    graph = torch.export.export(model, (calibration[0],), dynamic_shapes=dynamic_shapes).module()
    observed = with_observers(graph, per_channel)
    for batch in calibration:
        observed(batch)
    quantized: Module = convert_pt2e(observed)
    return quantized


def export_decoder(model: Any, context: int = 2048, max_tokens: int = 128) -> ExportedProgram:
    """A transformers language model with a static cache, as (tokens, positions) to logits."""
    from vkq._decoder import trace_decoder  # transformers is optional

    if not 3 <= max_tokens < context:
        raise ValueError(f"max_tokens must be at least 3 and below the context of {context}")
    return trace_decoder(model, context, max_tokens)
