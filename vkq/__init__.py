"""An ExecuTorch delegate that runs quantized PyTorch models on any Vulkan GPU."""

import torch.ao.quantization.fx._decomposed  # noqa: F401  (defines quantized_decomposed)

from vkq._native import devices, last_error, selected_device
from vkq.partitioner.partitioner import Refusal, VkqPartitioner

# Lets nodes that stay on the CPU serialize. It fails silently unless ExecuTorch is loaded first.
import executorch.kernels.quantized  # noqa: F401  # isort: skip

__all__ = ["Refusal", "VkqPartitioner", "devices", "last_error", "selected_device"]
