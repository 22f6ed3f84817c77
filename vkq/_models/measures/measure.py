"""What a task's measure is, and how a kind of model applies one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from torch import Tensor

from vkq._quantize.widening import multiple_of_bound

Figures: TypeAlias = dict[str, float]


class Measure(ABC):
    # The most error that a default export may have, or the least agreement.
    bounds: ClassVar[Figures]

    @abstractmethod
    def figures(self, expected: Sequence[Any], actual: Sequence[Any]) -> Figures:
        """Compares the float model's result for each sample with the quantized model's."""

    @abstractmethod
    def features(self, result: Any) -> Tensor:
        """Returns values whose squared change grows as the figures worsen, to rank layers by."""


@dataclass(frozen=True)
class Evaluation:
    """A measure, and the samples to take it on. None of them calibrates the model."""

    measure: Measure
    samples: Sequence[Any]
    described: str  # such as "5 photographs"
    run: Callable[[Any], Any]  # calls the model on one sample, as its library does
    run_as_exported: Callable[[Any], Any] | None = None  # if that differs, as by a cache's rounding
    prefix: str = ""  # of its figures' names, for a model's second part


def excess(figures: Mapping[str, float], bounds: Mapping[str, float]) -> float:
    """Returns the worst figure's error as a multiple of what its bound allows."""
    multiples = [0.0]
    for name, bound in bounds.items():
        # A bound near 1 is on an agreement, such as a cosine, and one near 0 is on an error.
        error, allowed = (1 - figures[name], 1 - bound) if bound > 0.5 else (figures[name], bound)
        multiples.append(multiple_of_bound(error, allowed))
    return max(multiples)
