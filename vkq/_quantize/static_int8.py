"""PT2E's static int8 with XNNPACK's quantizer, which is kept away from integer tensors."""

from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import Tensor, ops
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

_SCALAR_FORMS = {ops.aten.add.Tensor: ops.aten.add.Scalar, ops.aten.mul.Tensor: ops.aten.mul.Scalar}


def with_observers(module: GraphModule, per_channel: bool) -> GraphModule:
    observed: GraphModule = prepare_pt2e(module, static_quantizer(per_channel))
    return observed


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
