"""PT2E's static int8 quantization."""

from collections.abc import Iterable
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


def quantize(
    model: torch.nn.Module,
    batches: Iterable[torch.Tensor],
    per_channel: bool = True,
    dynamic_shapes: Any = None,
) -> torch.nn.Module:
    calibration = list(batches)
    config = get_symmetric_quantization_config(is_per_channel=per_channel)
    graph = torch.export.export(model, (calibration[0],), dynamic_shapes=dynamic_shapes).module()
    observed = prepare_pt2e(graph, XNNPACKQuantizer().set_global(config))
    for batch in calibration:
        observed(batch)
    quantized: torch.nn.Module = convert_pt2e(observed)
    return quantized
