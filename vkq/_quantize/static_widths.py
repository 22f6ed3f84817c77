"""The widths of a model in static int8. Each step traces and calibrates the float model anew."""

import copy
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import Module
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

from vkq._quantize.batches import Example
from vkq._quantize.coverage import left_in_float, quantizable_layers
from vkq._quantize.roundings import INT8, WEIGHTS_ONLY, Rounding, roundings_in
from vkq._quantize.scheme_choice import FLOAT, SchemeChoice
from vkq._quantize.sensitivity import Probe, Sensitivity
from vkq._quantize.static_int8 import calibrated
from vkq._quantize.widening import Widths

# A step to float activations costs time, and one to float weights bytes too.
_PRICES = {WEIGHTS_ONLY: 1.0, FLOAT: 4.0}
_NEEDS_A_SCHEME = 'static int8 does not round its weight, and a scheme such as "8w" would'


class StaticWidths(Widths):
    """Probes call the calibrated graph, whose observers still stand for the roundings."""

    probed: GraphModule

    def __init__(
        self, model: Module, examples: Sequence[Example], choice: SchemeChoice, dynamic_shapes: Any
    ) -> None:
        self._calibrated = partial(calibrated, model, examples, choice, True, dynamic_shapes)
        self._model, self._choice = model, choice
        self._build()
        modules = dict(model.named_modules())
        names = dict.fromkeys(name for each in roundings_in(self.probed) for name in each.layers)
        self.schemes = {name: choice.of_layer(modules[name], name) for name in names}
        self.sizes = {name: _weight_count(modules[name]) for name in names}

    def _build(self) -> None:
        self.probed = self._calibrated()
        self.quantized = convert_pt2e(copy.deepcopy(self.probed))  # which changes its argument

    def costs(self, probes: Sequence[Probe]) -> dict[str, float]:
        sensitivity = Sensitivity()
        with _watching(self.probed, sensitivity):
            sensitivity.run(self.probed, probes)
        return {name: sensitivity.costs[name] for name, own in self.schemes.items() if own != FLOAT}

    def left_in_float(self) -> dict[str, str]:
        weights = (each.observer.all_input_nodes[0] for each in roundings_in(self.probed))
        rounded = {str(each.target).rpartition(".")[0] for each in weights if each.op == "get_attr"}
        layers = quantizable_layers(self._model)
        found = {}
        for name, reason in left_in_float(self._model).items():
            scheme = self._choice.of_layer(layers[name], name) if name in layers else FLOAT
            if scheme in (INT8, FLOAT) and name not in rounded:
                found[name] = _NEEDS_A_SCHEME if scheme == INT8 else reason
        return found

    def price(self, name: str) -> float:
        return _PRICES[self._next_scheme(name)] * self.sizes[name]

    def _next_scheme(self, name: str) -> str:
        return WEIGHTS_ONLY if self.schemes[name] == INT8 else FLOAT

    def step(self, names: Collection[str]) -> None:
        for name in names:
            self._choice.schemes.pop(name, None)  # so that it comes last, and counts
            self.schemes[name] = self._choice.schemes[name] = self._next_scheme(name)
        self._build()


def _weight_count(module: Module) -> int:
    weights = (each for each in module.parameters(recurse=False) if each.dim() > 1)
    return max(sum(each.numel() for each in weights), 1)


@contextmanager
def _watching(observed: GraphModule, sensitivity: Sensitivity) -> Iterator[None]:
    """Meanwhile, a module that weighs its rounding stands in the place of each observer."""
    with ExitStack() as undo:
        undo.callback(observed.recompile)
        for number, rounding in enumerate(each for each in roundings_in(observed) if each.layers):
            node, name = rounding.observer, f"weighs_{number}"
            observer = observed.get_submodule(str(node.target))
            observed.add_module(name, _Weighing(observer, rounding, sensitivity))
            undo.callback(delattr, observed, name)
            undo.callback(setattr, node, "target", node.target)
            node.target = name
        observed.recompile()
        yield


class _Weighing(Module):
    def __init__(self, observer: Any, rounding: Rounding, sensitivity: Sensitivity) -> None:
        super().__init__()
        self._scales, self._zeros = observer.calculate_qparams()
        self._axis = getattr(observer, "ch_axis", None)
        self._bounds = observer.quant_min, observer.quant_max
        self._layer, self._sensitivity = rounding.layers[-1], sensitivity

    def forward(self, x: Tensor) -> Tensor:
        shape = [-1 if d == self._axis else 1 for d in range(x.dim())]
        scales, zeros = self._scales.view(shape), self._zeros.view(shape)
        codes = torch.clamp((x.detach() / scales).round() + zeros, *self._bounds)
        return self._sensitivity.watched(self._layer, x, (codes - zeros) * scales)
