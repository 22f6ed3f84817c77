"""The usual ways to quantize and export a model for vkq, with torchao's and ExecuTorch's tools."""

from collections.abc import Iterable
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch.export import Dim, ExportedProgram
from torch.nn import Embedding, Linear, Module
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    PerAxis,
    PerGroup,
    quantize_,
)
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

__all__ = ["SCHEMES", "export_decoder", "quantize", "quantize_static"]

SCHEMES = ("4w", "8w", "8da4w", "8da8w")

_INT4: torch.dtype = vars(torch)["int4"]  # PyTorch's type stubs lack it
_GROUP = 32


def quantize(model: Module, scheme: str, embeddings: bool = True) -> Module:
    """In place. 4-bit weights have groups of 32; a layer whose rows have none gets 8 bits."""
    if scheme not in SCHEMES:
        raise ValueError(f"unknown scheme {scheme!r}: use one of {', '.join(SCHEMES)}")
    for layer in list(model.modules()):
        is_linear = isinstance(layer, Linear)
        if is_linear or (embeddings and isinstance(layer, Embedding)):
            narrow = scheme.endswith("4w") and layer.weight.shape[1] % _GROUP == 0  # type: ignore[index]
            dtype, blocks = (_INT4, PerGroup(_GROUP)) if narrow else (torch.int8, PerAxis(0))
            config = (
                Int8DynamicActivationIntxWeightConfig(dtype, weight_granularity=blocks)
                if is_linear and scheme.startswith("8da")
                else IntxWeightOnlyConfig(dtype, granularity=blocks)
            )
            quantize_(layer, config, lambda _, name: not name)
    unwrap_tensor_subclass(model)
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
    config = get_symmetric_quantization_config(is_per_channel=per_channel)
    graph = torch.export.export(model, (calibration[0],), dynamic_shapes=dynamic_shapes).module()
    observed = prepare_pt2e(graph, XNNPACKQuantizer().set_global(config))
    for batch in calibration:
        observed(batch)
    quantized: Module = convert_pt2e(observed)
    return quantized


def export_decoder(model: Any, context: int = 2048, max_tokens: int = 128) -> ExportedProgram:
    """A transformers language model with a static cache, as (tokens, positions) to logits."""
    from transformers import GenerationConfig
    from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM

    if not 3 <= max_tokens < context:
        raise ValueError(f"max_tokens must be at least 3 and below the context of {context}")
    cache = {"batch_size": 1, "max_cache_len": context}
    model.generation_config = GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    length = Dim("tokens", max=max_tokens)
    program: ExportedProgram = TorchExportableModuleForDecoderOnlyLM(model).export(
        input_ids=torch.tensor([[1, 2, 3]]),
        cache_position=torch.arange(3),
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
        strict=True,
    )
    return program
