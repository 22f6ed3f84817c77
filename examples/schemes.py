"""torchao's ordinary configs, by their usual short names."""

import torch
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    PerAxis,
    PerGroup,
    quantize_,
)
from torchao.utils import unwrap_tensor_subclass

_INT4: torch.dtype = vars(torch)["int4"]  # PyTorch's type stubs lack it

SCHEMES = {
    "4w": IntxWeightOnlyConfig(_INT4, granularity=PerGroup(32)),
    "8w": IntxWeightOnlyConfig(torch.int8, granularity=PerAxis(0)),
    "8da4w": Int8DynamicActivationIntxWeightConfig(_INT4, weight_granularity=PerGroup(32)),
    "8da8w": Int8DynamicActivationIntxWeightConfig(torch.int8, weight_granularity=PerAxis(0)),
}


def quantize(model: torch.nn.Module, scheme: str, embeddings: bool = True) -> torch.nn.Module:
    """In place. Embeddings get as many bits as the linear layers' weights."""
    if embeddings:
        quantize_(model, SCHEMES[scheme[-2:]], lambda module, _: type(module) is torch.nn.Embedding)
    quantize_(model, SCHEMES[scheme])
    unwrap_tensor_subclass(model)
    return model
