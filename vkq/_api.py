"""The public names of `vkq`. Importing this registers the backend and the operators."""

import torch.ao.quantization.fx._decomposed  # noqa: F401  (defines quantized_decomposed)

from vkq import _compatibility, _ops, nn  # noqa: F401
from vkq._export.exportable import make_exportable
from vkq._export.lowering import export
from vkq._inference.model import Model, load, pipeline
from vkq._models.exported import Exported
from vkq._models.pretrained import export_pretrained
from vkq._verify import verify
from vkq._verify.report import Mismatch, Verification
from vkq.backend.native import devices, fresh_state, last_error, selected_device
from vkq.partitioner.partitioner import VkqPartitioner
from vkq.partitioner.refusal import Refusal

# Lets nodes that stay on the CPU serialize. It fails silently unless ExecuTorch is loaded first.
import executorch.kernels.quantized  # noqa: F401  # isort: skip

__all__ = [
    "Exported",
    "Mismatch",
    "Model",
    "Refusal",
    "Verification",
    "VkqPartitioner",
    "devices",
    "export",
    "export_pretrained",
    "fresh_state",
    "last_error",
    "load",
    "make_exportable",
    "nn",
    "pipeline",
    "selected_device",
    "verify",
]
