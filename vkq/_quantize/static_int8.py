"""PT2E's static int8 with XNNPACK's quantizer, which is kept away from integer tensors."""

from collections.abc import Iterable
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import Tensor, ops
from torch.fx import GraphModule, Node
from torch.nn import Module
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from vkq._quantize.calibration import Batch, arguments_in
from vkq._quantize.preserved_state import preserved_state
from vkq.partitioner.training_mode import refuse_training_mode

_SCALAR_FORMS = {ops.aten.add.Tensor: ops.aten.add.Scalar, ops.aten.mul.Tensor: ops.aten.mul.Scalar}


def quantize_static(
    model: Module, batches: Iterable[Batch], per_channel: bool = True, dynamic_shapes: Any = None
) -> Module:
    """Quantizes weights and activations to static int8 with PT2E, convolutions included.

    Args:
        batches: What to calibrate on. Each is a tensor, a tuple of arguments, or keywords.
        per_channel: Whether each channel of a weight has a scale of its own.
        dynamic_shapes: As for `torch.export.export`.

    Returns:
        A new module. Indices and other integers stay integers.

    Raises:
        ValueError: There is no batch, or the model is in training mode.

    Example:
        >>> model = torch.nn.Conv2d(3, 8, 3).eval()
        >>> quantized = recipes.quantize_static(model, [torch.randn(1, 3, 16, 16)])
    """
    calls = [arguments_in(batch) for batch in batches]
    if not calls:
        raise ValueError("static int8 needs at least one batch to calibrate on")
    graph = torch.export.export(model, *calls[0], dynamic_shapes=dynamic_shapes).module()
    refuse_training_mode(graph)
    with preserved_state(model):  # the graph has the model's own buffers
        observed = prepare_pt2e(graph, static_quantizer(per_channel))
        for args, kwargs in calls:
            observed(*args, **kwargs)
    quantized: Module = convert_pt2e(observed)
    return quantized


def static_quantizer(per_channel: bool) -> XNNPACKQuantizer:
    return _FloatsOnly().set_global(get_symmetric_quantization_config(is_per_channel=per_channel))


class _FloatsOnly(XNNPACKQuantizer):
    # QAT's patterns take seconds to trace, and need batch norms that PT2E has folded by now.
    SUPPORTED_PATTERNS = tuple(p for p in XNNPACKQuantizer.SUPPORTED_PATTERNS if not p.is_qat)

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        # The base class makes a float tensor of the 1 in `indices + 1`, but not in the Scalar form.
        for node in filter(_gives_integers, model.graph.nodes):
            if node.target in _SCALAR_FORMS and not isinstance(node.args[1], Node):
                node.target = _SCALAR_FORMS[node.target]
        transformed: GraphModule = super().transform_for_annotation(model)
        return transformed

    def annotate(self, model: GraphModule) -> GraphModule:
        super().annotate(model)
        for node in filter(_gives_integers, model.graph.nodes):
            node.meta.pop(Q_ANNOTATION_KEY, None)
        return model


def _gives_integers(node: Node) -> bool:
    traced = node.meta.get("val")
    return isinstance(traced, Tensor) and not traced.is_floating_point()
