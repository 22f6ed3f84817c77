"""Measures a user's model against its float self, ranks its layers, and widens them to a bound."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from vkq._experts import replace_experts
from vkq._format.schemes import SCHEMES, check_choice
from vkq._quantize.batches import Example, examples_in
from vkq._quantize.conv1d import replace_conv1d
from vkq._quantize.model import quantize
from vkq._quantize.report import LayerCost, QuantizationReport
from vkq._quantize.roundings import INT8
from vkq._quantize.scheme_choice import FLOAT, GROUPED, SchemeChoice
from vkq._quantize.sensitivity import Probe
from vkq._quantize.spill import temporary_spill
from vkq._quantize.static_int8 import STATIC_SCHEMES
from vkq._quantize.static_widths import StaticWidths
from vkq._quantize.weight_widths import WeightWidths
from vkq._quantize.widening import Widths, multiple_of_bound, widen
from vkq._tracing.preserved_state import preserved_state

Metric: TypeAlias = Callable[[Any, Any], float | Tensor]

_PROBES = 8  # runs that rank the layers, each with other random signs


def measure(
    model: Module,
    scheme: str,
    data: Iterable[Any],
    *,
    metric: Metric | None = None,
    higher_is_better: bool = True,
    bound: float | None = None,
    calibration: Any = None,
    filter_fn: Callable[[Module, str], bool] | None = None,
    schemes: Mapping[str, str] | None = None,
    dynamic_shapes: Any = None,
) -> QuantizationReport:
    """Quantizes a copy of a float model, compares the two, and ranks the layers by their cost.

    Args:
        scheme: "int8" for `quantize_static`, or a scheme of `quantize`.
        data: A DataLoader or any iterable of batches, with or without labels. It is read once.
        metric: Gets a batch's outputs and its labels, or else the float model's outputs, and
            returns a number. Its mean over the samples is the score. By default the score is the
            outputs' relative error.
        higher_is_better: False for a metric such as a loss.
        bound: How much worse than the float model's the score may be. The costliest layers are
            then widened until it holds.
        calibration: Batches for static int8, by default `data`; or for GPTQ, by default none.
        filter_fn: As for `quantize`, and so are `schemes`.
        dynamic_shapes: As for `quantize_static`.

    Returns:
        A report with the quantized model, in eval mode. `print` shows its table.

    Raises:
        ValueError: An argument is wrong, there is no batch, or the float model's score is NaN.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 8))
        >>> report = recipes.measure(model, "4w", [torch.randn(32, 64)], bound=0.02)
        >>> print(report)
    """
    check_choice("scheme", scheme, [INT8, *SCHEMES])
    if bound is not None and not bound >= 0:
        raise ValueError(f"the bound is how much the score may worsen, so it cannot be {bound}")
    model = copy.deepcopy(model).eval()
    examples = _examples(model, data)
    scores = _Scores(model, examples, metric, higher_is_better and metric is not None)

    with ExitStack() as stack:
        if scheme == INT8:
            choice = SchemeChoice(model, scheme, filter_fn, schemes, STATIC_SCHEMES)
            batches = examples if calibration is None else _examples(model, calibration)
            widths: Widths = StaticWidths(model, batches, choice, dynamic_shapes)
        else:
            replace_conv1d(model)
            replace_experts(model)
            choice = SchemeChoice(model, scheme, filter_fn, schemes, [*SCHEMES, GROUPED, FLOAT])
            widths = WeightWidths(model, choice.of_layer, stack.enter_context(temporary_spill()))
            quantize(model, scheme, filter_fn=filter_fn, schemes=schemes, calibration=calibration)
        return _Measurement(widths, scores).report(choice, bound)


def _examples(model: Module, data: Any) -> list[Example]:
    return list(examples_in(model, [data] if isinstance(data, Tensor | Mapping) else data))


class _Scores:
    """Runs the float model when it is made."""

    def __init__(
        self, model: Module, examples: Sequence[Example], metric: Metric | None, is_gain: bool
    ) -> None:
        self.examples, self._metric, self._is_gain = examples, metric, is_gain
        self.name = "relative error" if metric is None else getattr(metric, "__name__", "score")
        self._expected = self._outputs(model)
        self.of_float = self._score(self._expected)
        if not math.isfinite(self.of_float):
            raise ValueError(f"the float model's {self.name} is {self.of_float} on this data")

    def of(self, model: Module) -> float:
        return self._score(self._outputs(model))

    def loss(self, score: float) -> float:
        """Returns how much worse it is than the float model's."""
        worsening = self.of_float - score if self._is_gain else score - self.of_float
        return math.inf if math.isnan(worsening) else worsening

    def _outputs(self, model: Module) -> list[Any]:
        with preserved_state(model), torch.no_grad():
            return [copy.deepcopy(each.run(model)) for each in self.examples]

    def _score(self, outputs: Sequence[Any]) -> float:
        if self._metric is None:
            actual, expected = (
                _floats_in(each, torch.double) for each in (outputs, self._expected)
            )
            if actual.shape != expected.shape or len(expected) == 0:
                raise ValueError("the outputs are no floats of fixed sizes, so give a `metric`")
            error = torch.where(actual == expected, 0, actual - expected).norm()
            return float(error / expected[expected.isfinite()].norm().clamp(min=1e-30))
        total = 0.0
        for each, actual, expected in zip(self.examples, outputs, self._expected, strict=True):
            labels = expected if each.labels is None else each.labels
            total += each.size * float(self._metric(actual, labels))
        return total / sum(each.size for each in self.examples)


def _floats_in(outputs: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    tensors = (each for each in tree_leaves(outputs) if isinstance(each, Tensor))
    floats = [each.flatten().to(dtype) for each in tensors if each.is_floating_point()]
    return torch.cat([torch.zeros(0, dtype=dtype), *floats])


class _Measurement:
    """Scores and ranks the model once for each set of widths."""

    def __init__(self, widths: Widths, scores: _Scores) -> None:
        self._widths, self._scores = widths, scores
        self._known_scores: dict[tuple[str, ...], float] = {}
        self._known_costs: dict[tuple[str, ...], dict[str, float]] = {}

    def report(self, choice: SchemeChoice, bound: float | None) -> QuantizationReport:
        widths, given = self._widths, dict(choice.schemes)
        first_schemes, costs = dict(widths.schemes), self._costs()
        with widths.noting_calls():
            first_score = self._score()
        widened = {} if bound is None else widen(widths, partial(self._excess, bound), self._costs)

        total = sum(costs.values()) or 1.0
        layers = [
            LayerCost(
                name, widths.sizes[name], first_schemes[name], now, costs.get(name, 0) / total
            )
            for name, now in widths.schemes.items()
        ]
        changed = {each: now for name, now in widened.items() for each in widths.tied_names(name)}
        floats = widths.left_in_float()
        return QuantizationReport(
            model=widths.quantized,
            metric=self._scores.name,
            float_score=self._scores.of_float,
            first_score=first_score,
            score=self._score(),
            layers=sorted(layers, key=lambda layer: -layer.share),
            schemes={key: own for key, own in given.items() if key not in changed} | changed,
            left_in_float={name: why for name, why in floats.items() if name not in widths.schemes},
        )

    def _score(self) -> float:
        schemes = tuple(self._widths.schemes.values())
        if schemes not in self._known_scores:
            self._known_scores[schemes] = self._scores.of(self._widths.quantized)
        return self._known_scores[schemes]

    def _costs(self) -> dict[str, float]:
        schemes = tuple(self._widths.schemes.values())
        if schemes not in self._known_costs:
            self._known_costs[schemes] = self._widths.costs(self._probes())
        return self._known_costs[schemes]

    def _excess(self, bound: float) -> float:
        return multiple_of_bound(self._scores.loss(self._score()), bound)

    def _probes(self) -> list[Probe]:
        """Takes batches from all over the data, and the same ones again where there are few."""
        model, examples = self._widths.probed, self._scores.examples

        def probe(example: Example) -> Tensor:
            with preserved_state(model):
                return _floats_in(example.run(model))

        return [partial(probe, examples[i * len(examples) // _PROBES]) for i in range(_PROBES)]
