"""PT2E's static int8 with XNNPACK's quantizer, which is kept away from integer tensors."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import Tensor, ops
from torch.fx import GraphModule, Node
from torch.nn import Conv1d, Conv2d, Linear, Module
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from vkq._format.schemes import SCHEMES
from vkq._ops.recurrent_layers import OwnRecurrentOperator
from vkq._quantize.batches import Example, examples_in, shapes_that_vary
from vkq._quantize.coverage import quantizable_layers, weight_names
from vkq._quantize.model import quantize
from vkq._quantize.roundings import INT8, PRODUCTS, WEIGHTS_ONLY, drop_roundings
from vkq._quantize.scheme_choice import FLOAT, SchemeChoice
from vkq._tracing.preserved_state import preserved_state
from vkq._tracing.trace import traced
from vkq.partitioner.training_mode import refuse_training_mode

STATIC_SCHEMES = [INT8, *SCHEMES, FLOAT]
_SCALAR_FORMS = {ops.aten.add.Tensor: ops.aten.add.Scalar, ops.aten.mul.Tensor: ops.aten.mul.Scalar}


def quantize_static(
    model: Module,
    batches: Iterable[Any],
    per_channel: bool = True,
    dynamic_shapes: Any = None,
    *,
    filter_fn: Callable[[Module, str], bool] | None = None,
    schemes: Mapping[str, str] | None = None,
) -> Module:
    """Quantizes weights and activations to static int8 with PT2E, convolutions included.

    A layer that is not "int8" gives floats, and so does all that follows it up to the next layer.

    Args:
        batches: What to calibrate on: a DataLoader or any iterable. Each batch is a tensor, a tuple
            of arguments, or keywords. A list's labels are left out.
        per_channel: Whether each channel of a weight has a scale of its own.
        dynamic_shapes: As for `torch.export.export`. By default the first dimension is dynamic, and
            so is any in which the batches differ. One that is 1 in every batch stays fixed.
        filter_fn: Gets each layer and its dotted name, and returns False to keep it in float.
        schemes: As for `quantize`, with "int8" too. "8w" rounds only a layer's weights.

    Returns:
        A new module, which shares the model's buffers. Indices and other integers stay integers.

    Raises:
        ValueError: There is no batch, a scheme is wrong, or the model is in training mode.

    Example:
        >>> model = torch.nn.Conv2d(3, 8, 3).eval()
        >>> quantized = recipes.quantize_static(model, [torch.randn(1, 3, 16, 16)])
    """
    choice = SchemeChoice(model, INT8, filter_fn, schemes, STATIC_SCHEMES)
    examples = list(examples_in(model, batches))
    quantized: Module = convert_pt2e(
        calibrated(model, examples, choice, per_channel, dynamic_shapes)
    )
    return quantized


def calibrated(
    model: Module,
    examples: Sequence[Example],
    choice: SchemeChoice,
    per_channel: bool = True,
    dynamic_shapes: Any = None,
) -> GraphModule:
    """Returns the model's graph, with an observer that has seen the examples for each rounding."""
    schemes = _schemes_of_modules(model, choice)
    model = _with_other_weights_quantized(model, schemes)
    example = max(examples, key=lambda each: each.size)  # a size of 1 would be traced as fixed
    if dynamic_shapes is None:
        dynamic_shapes = shapes_that_vary(model, example, examples)
    with OwnRecurrentOperator():  # or the trace would fix the sequences' length
        program = traced(model, example.args, example.kwargs, dynamic_shapes)
    graph = program.module()
    refuse_training_mode(graph)
    _keep_norms_from_computed_weights(graph)
    with preserved_state(model), torch.no_grad():  # the graph has the model's own buffers
        observed: GraphModule = prepare_pt2e(graph, static_quantizer(per_channel))
        drop_roundings(observed, schemes)
        for each in examples:
            each.run(observed)
    return observed


def _keep_norms_from_computed_weights(module: GraphModule) -> None:
    """PT2E folds a batch norm into the convolution before it, which needs a plain weight."""
    graph = module.graph
    for norm in graph.find_nodes(op="call_function", target=ops.aten.batch_norm.default):
        source = norm.args[0]
        if source.target in PRODUCTS and source.args[1].op != "get_attr":
            with graph.inserting_before(norm):
                apart = graph.call_function(ops.aten.alias.default, (source,))
            apart.meta.update(source.meta)
            norm.replace_input_with(source, apart)
    module.recompile()


def _schemes_of_modules(model: Module, choice: SchemeChoice) -> dict[str, str]:
    """The filter is asked of layers and of the user's own leaves, and not of a ReLU or a block."""
    schemes = {}
    for name, module in model.named_modules():
        is_own_leaf = not (type(module).__module__.startswith("torch.") or any(module.children()))
        is_asked = bool(weight_names(module)) or is_own_leaf
        schemes[name] = choice.of_layer(module, name) if is_asked else choice.by_name(name)
    return schemes


def _with_other_weights_quantized(model: Module, schemes: Mapping[str, str]) -> Module:
    """PT2E rounds linear layers and convolutions to 8 bits. `quantize` does any other rounding."""
    others = {
        name: schemes[name]
        for name, layer in quantizable_layers(model).items()
        if schemes[name] not in (INT8, FLOAT)
        and not (schemes[name] == WEIGHTS_ONLY and isinstance(layer, Linear | Conv1d | Conv2d))
    }
    if not others:
        return model
    return quantize(copy.deepcopy(model), "8w", filter_fn=lambda _, n: n in others, schemes=others)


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
    result = node.meta.get("val")
    return isinstance(result, Tensor) and not result.is_floating_point()
