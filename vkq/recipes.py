"""The steps of `vkq.export_pretrained`, for a model that is already in memory.

Importing this also registers `VkqRecipeType` with `executorch.export`.
"""

from typing import Any

from executorch.export import recipe_registry
from torch import Tensor
from torch.export import ExportedProgram

from vkq._export.executorch_recipes import VkqRecipeProvider, VkqRecipeType
from vkq._format.schemes import KV_CACHES, LOGITS, check_choice
from vkq._models.data.texts import calibration_tokens
from vkq._models.metadata import decoder_metadata
from vkq._quantize.coverage import left_in_float
from vkq._quantize.measuring import measure
from vkq._quantize.model import quantize
from vkq._quantize.report import LayerCost, QuantizationReport
from vkq._quantize.static_int8 import quantize_static

__all__ = [
    "LayerCost",
    "QuantizationReport",
    "VkqRecipeType",
    "calibration_tokens",
    "decoder_metadata",
    "export_decoder",
    "export_encoder_decoder",
    "export_multimodal",
    "left_in_float",
    "measure",
    "quantize",
    "quantize_static",
]

recipe_registry.register_backend_recipe_provider(VkqRecipeProvider())


def export_decoder(
    model: Any,
    context: int = 2048,
    max_tokens: int = 128,
    *,
    kv_cache: str | None = None,
    logits: str = "all",
) -> ExportedProgram:
    """Traces a transformers language model with its caches, as (tokens, positions) to logits.

    Args:
        context: The tokens that the cache holds.
        max_tokens: The most in one call; at least 3.
        kv_cache: "fp32", "fp16" or "int8". By default the cache has the model's dtype.
        logits: "last" gives only the last token's, as [1, 1, vocabulary].

    Returns:
        A program that also runs in eager, and lowers with any partitioners.

    Raises:
        ValueError: The model gives other logits with a cache of fixed size than with none.
    """
    from vkq._models.adapters.decoder import Decoder  # transformers is optional

    _check_options(context, max_tokens, kv_cache, logits)
    return _traced(Decoder(model, context, max_tokens, kv_cache, logits))["forward"]


def export_encoder_decoder(
    model: Any,
    source: Tensor,
    context: int = 448,
    max_tokens: int = 8,
    *,
    max_source: int | None = None,
    kv_cache: str | None = None,
    logits: str = "all",
) -> dict[str, ExportedProgram]:
    """Traces a model such as Whisper or T5. It takes and raises what `export_decoder` does.

    Args:
        source: An example of the encoder's input.
        max_source: For a source of tokens, the most that there may be.

    Returns:
        The programs `encoder` and `text_decoder`, for `vkq.export`.
    """
    from vkq._models.adapters.encoder_decoder import TextDecoder

    _check_options(context, max_tokens, kv_cache, logits)
    return _traced(TextDecoder(model, source, max_source, context, max_tokens, kv_cache, logits))


def export_multimodal(
    model: Any,
    pixels: Tensor,
    context: int = 2048,
    max_tokens: int = 128,
    *,
    kv_cache: str | None = None,
    logits: str = "all",
) -> dict[str, ExportedProgram]:
    """Traces a model such as SmolVLM. It takes and raises what `export_decoder` does.

    Args:
        pixels: An example image, [1, 3, height, width].

    Returns:
        The programs `vision_encoder`, `token_embedding` and `text_decoder`, for `vkq.export`.
    """
    from vkq._models.adapters.multimodal import EmbeddingsDecoder

    _check_options(context, max_tokens, kv_cache, logits)
    return _traced(EmbeddingsDecoder(model, pixels, context, max_tokens, kv_cache, logits))


def _traced(decoder: Any) -> dict[str, ExportedProgram]:
    from vkq._models.cache_check import trace_and_check

    return trace_and_check(decoder)


def _check_options(context: int, max_tokens: int, kv_cache: str | None, logits: str) -> None:
    if not 3 <= max_tokens < context:
        raise ValueError(f"max_tokens must be at least 3 and below the context of {context}")
    if kv_cache is not None:
        check_choice("kv_cache", kv_cache, KV_CACHES)
    check_choice("logits", logits, LOGITS)
