"""Takes a model's measures, before and after it is quantized."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.nn.utils.parametrize import cached

from vkq._models.measures.half_precision import in_half_precision
from vkq._models.measures.measure import Evaluation, Figures, excess
from vkq._progress import stage
from vkq._quantize.sensitivity import Probe

_MOST_PROBES = 4  # of each evaluation's samples
_MOST_DECODED = 400e6  # weights that may be held as floats too, so that each is decoded only once


class Distance:
    """Runs the float model when it is made. `measure` then compares the model as it is by then."""

    def __init__(self, model: Module, evaluations: list[Evaluation], precision: str) -> None:
        self._model, self._evaluations, self._is_half = model, evaluations, precision == "fp16"
        self._is_small = sum(each.numel() for each in model.parameters()) <= _MOST_DECODED
        with stage("running the float model"):
            self._expected = [[*map(each.run, each.samples)] for each in evaluations]
        self.figures: Figures = {}
        self.bounds = {
            name: bound for each in evaluations for name, bound in _bounds_of(each).items()
        }
        self.saturated: dict[str, float] = {}  # the layers whose results fp16 cannot hold

    def measure(self) -> float:
        """Updates the figures. Returns the worst one's error, as a multiple of the allowed one."""
        with stage("measuring the distance from the float model"), ExitStack() as modes:
            if self._is_small:
                modes.enter_context(cached())
            if self._is_half:
                self.saturated = modes.enter_context(in_half_precision(self._model))
            for each, expected in zip(self._evaluations, self._expected, strict=True):
                actual = [*map(each.run_as_exported or each.run, each.samples)]
                found = each.measure.figures(expected, actual)
                self.figures |= {each.prefix + name: value for name, value in found.items()}
        return excess(self.figures, self.bounds)

    def misses(self) -> list[str]:
        """Describes each figure that is beyond its bound."""
        return [
            f"{name} is {self.figures[name]:.3g}, beyond its bound of {bound:g}"
            for name, bound in self.bounds.items()
            if excess(self.figures, {name: bound}) > 1
        ]

    def probes(self) -> list[Probe]:
        """Returns a few runs of each evaluation that misses a bound, to rank the layers by."""
        return [
            partial(_features, each, sample)
            for each in self._evaluations
            if excess(self.figures, _bounds_of(each)) > 1
            for sample in each.samples[:: -(-len(each.samples) // _MOST_PROBES)]
        ]

    def for_report(self) -> dict[str, Any]:
        inputs = " and ".join(dict.fromkeys(each.described for each in self._evaluations))
        return self.figures | {"inputs": inputs, "bounds": self.bounds}


def _bounds_of(evaluation: Evaluation) -> Figures:
    return {evaluation.prefix + name: bound for name, bound in evaluation.measure.bounds.items()}


def _features(evaluation: Evaluation, sample: Any) -> Tensor:
    return evaluation.measure.features(evaluation.run(sample))
