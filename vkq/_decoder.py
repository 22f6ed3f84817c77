"""Traces a transformers language model with a static cache."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from transformers import GenerationConfig, StaticCache
from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM


def trace_decoder(model: Any, context: int, max_tokens: int) -> ExportedProgram:
    cache = {"batch_size": 1, "max_cache_len": context}
    model.generation_config = GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    exportable = TorchExportableModuleForDecoderOnlyLM(model)
    exportable.model.register_forward_pre_hook(_point_cache_at_buffers)
    length = Dim("tokens", max=max_tokens)
    program: ExportedProgram = exportable.export(
        input_ids=torch.tensor([[1, 2, 3]]),
        cache_position=torch.arange(3),
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
        strict=False,  # four times as fast as tracing through Dynamo
    )
    return program


def _point_cache_at_buffers(wrapper: torch.nn.Module, _args: object) -> None:
    """Export swaps a module's buffers for traced ones, but the cache would keep the originals."""
    cache = next(each for each in vars(wrapper).values() if isinstance(each, StaticCache))
    for i, layer in enumerate(cache.layers):
        layer.keys = wrapper.get_buffer(f"key_cache_{i}")
        layer.values = wrapper.get_buffer(f"value_cache_{i}")
        layer.cumulative_length = wrapper.get_buffer(f"cumulative_length_{i}")
