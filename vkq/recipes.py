"""The usual ways to quantize and export a model for vkq, with torchao's and ExecuTorch's tools."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from executorch.export import recipe_registry
from torch.export import ExportedProgram
from torch.nn import Embedding, Linear, Module
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

from vkq._experts import replace_experts
from vkq._export.executorch_recipes import VkqRecipeProvider, VkqRecipeType
from vkq._format import schemes
from vkq._models.adapters.metadata import runner_metadata
from vkq._models.data.texts import calibration_batch
from vkq._quantize.calibration import Batch, arguments_in
from vkq._quantize.layers import has_float_rows, replace_conv1d
from vkq._quantize.model import Progress, Recipe, quantize_layers
from vkq._quantize.preserved_state import preserved_state
from vkq._quantize.static_int8 import with_observers
from vkq.partitioner.training_mode import refuse_training_mode

__all__ = [
    "SCHEMES",
    "VkqRecipeType",
    "calibration_tokens",
    "decoder_metadata",
    "export_decoder",
    "export_encoder_decoder",
    "export_multimodal",
    "quantize",
    "quantize_static",
]

SCHEMES = tuple(schemes.SCHEMES)


def quantize(
    model: Module,
    scheme: str,
    embeddings: bool = True,
    *,
    filter_fn: Callable[[Module, str], bool] | None = None,
    calibration: Batch | None = None,
    embedding_bits: int | None = None,
    group_size: int | None = None,
    search: bool = True,
    progress: Progress | None = None,
) -> Module:
    """Quantizes linear layers, experts and embeddings in place. Quantized ones stay as they are.

    Each group of weights gets the scale with the least error. `calibration` is one batch of the
    model's inputs: with it, errors are weighed by what they do to a layer's results, and fed back.
    `search=False` rounds to nearest instead, as torchao does. `filter_fn` gets each layer and its
    dotted name, and returns False to keep it in float. `progress` gets the work done and its total.
    """
    _check_choice("scheme", scheme, SCHEMES)
    if calibration is not None and not search:
        raise ValueError("calibration needs search=True")
    recipe = Recipe(
        schemes.SCHEMES[scheme], embedding_bits, group_size, search, calibration is not None
    )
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
    quantize_layers(model, layers, recipe, calibration, progress)
    return model


def calibration_tokens(
    model: Any, tokenizer: Any, text: str | None = None, *, progress: Progress | None = None
) -> dict[str, torch.Tensor]:
    """A batch for `quantize`, for a transformers text model.

    With no text, a language model writes its own, and an encoder gets one that ships with vkq.
    """
    return calibration_batch(model, tokenizer, text, progress)


def quantize_static(
    model: Module,
    batches: Iterable[Batch],
    per_channel: bool = True,
    dynamic_shapes: Any = None,
) -> Module:
    """PT2E's static int8. Each of `batches` is a tensor, a tuple of arguments, or keywords."""
    calls = [arguments_in(batch) for batch in batches]
    if not calls:
        raise ValueError("static int8 needs at least one batch to calibrate on")
    graph = torch.export.export(model, *calls[0], dynamic_shapes=dynamic_shapes).module()
    refuse_training_mode(graph)
    with preserved_state(model):  # the graph has the model's own buffers
        observed = with_observers(graph, per_channel)
        for args, kwargs in calls:
            observed(*args, **kwargs)
    quantized: Module = convert_pt2e(observed)
    return quantized


def export_decoder(
    model: Any,
    context: int = 2048,
    max_tokens: int = 128,
    *,
    kv_cache: str | None = None,
    logits: str = "all",
) -> ExportedProgram:
    """A transformers language model with its caches, as (tokens, positions) to logits.

    `kv_cache` is "fp32", "fp16" or "int8"; by default the cache has the model's dtype.
    `logits="last"` gives only the last token's, as [1, 1, vocabulary].
    It raises ValueError for a model that gives other logits with such a cache than with none.
    """
    from vkq._models.adapters.decoder import Decoder
    from vkq._models.cache_check import check_decoder  # transformers is optional

    _check_settings(context, max_tokens, kv_cache, logits)
    check_decoder(model, context, max_tokens)
    return Decoder(model, context, max_tokens, kv_cache, logits).trace()


def export_encoder_decoder(
    model: Any,
    source: torch.Tensor,
    context: int = 448,
    max_tokens: int = 8,
    *,
    max_source: int | None = None,
    kv_cache: str | None = None,
    logits: str = "all",
) -> dict[str, ExportedProgram]:
    """A model such as Whisper or T5, as `encoder` and `text_decoder`, for `vkq.export`.

    `source` is an example of the encoder's input. For tokens, `max_source` is the most that there
    may be. The other arguments are as for `export_decoder`.
    """
    from vkq._models.adapters.encoder_decoder import TextDecoder
    from vkq._models.cache_check import check_encoder_decoder

    _check_settings(context, max_tokens, kv_cache, logits)
    check_encoder_decoder(model, source, context, max_tokens)
    decoder = TextDecoder(model, source, max_source, context, max_tokens, kv_cache, logits)
    return decoder.trace_both()


def export_multimodal(
    model: Any,
    pixels: torch.Tensor,
    context: int = 2048,
    max_tokens: int = 128,
    *,
    kv_cache: str | None = None,
    logits: str = "all",
) -> dict[str, ExportedProgram]:
    """A model such as SmolVLM, as `vision_encoder`, `token_embedding` and `text_decoder`.

    `pixels` is an example image, [1, 3, height, width]. The rest is as for `export_decoder`.
    """
    from vkq._models.adapters.multimodal import EmbeddingsDecoder
    from vkq._models.cache_check import check_decoder

    _check_settings(context, max_tokens, kv_cache, logits)
    check_decoder(model, context, max_tokens)
    return EmbeddingsDecoder(model, context, max_tokens, kv_cache, logits).trace_all(pixels)


def _check_settings(context: int, max_tokens: int, kv_cache: str | None, logits: str) -> None:
    if not 3 <= max_tokens < context:
        raise ValueError(f"max_tokens must be at least 3 and below the context of {context}")
    if kv_cache is not None:
        _check_choice("kv_cache", kv_cache, schemes.KV_CACHES)
    _check_choice("logits", logits, schemes.LOGITS)


def decoder_metadata(
    model: Any, tokenizer: Any = None, context: int = 2048, max_tokens: int = 128
) -> dict[str, Any]:
    """The `constant_methods` that ExecuTorch's TextLLMRunner and `vkq generate` read."""
    return runner_metadata(model, tokenizer, context, max_tokens)


def _check_choice(noun: str, given: str, known: tuple[str, ...]) -> None:
    if given not in known:
        raise ValueError(f"unknown {noun} {given!r}: use one of {', '.join(known)}")


recipe_registry.register_backend_recipe_provider(VkqRecipeProvider(quantize))
