"""Gives a quantized model's costliest layers more bits, until the model is close enough."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from torch.nn import Module

from vkq._quantize.scheme_choice import FLOAT
from vkq._quantize.sensitivity import Probe

_LEAST_SHARE = 0.3  # of the error, that a round takes on
_MARGIN = 1.2  # since the costs are estimates
_STUCK = 0.9  # the share of the error that a round must get below
_CAREFUL_ROUNDS = 8  # after them, a round widens every layer
_EXCESS_OF_A_MISS = 3.0  # where the error or its bound gives no ratio


class Widths(ABC):
    """A quantized model whose layers can be widened, a step at a time. They go by their names."""

    schemes: dict[str, str]
    sizes: dict[str, int]  # in weights
    quantized: Module  # the model, as its schemes have it now
    probed: Module  # the one that probes must call

    @abstractmethod
    def costs(self, probes: Sequence[Probe]) -> dict[str, float]:
        """Returns the squared error that each layer causes, in no particular unit."""

    @abstractmethod
    def price(self, name: str) -> float:
        """Returns what the layer's next step takes in bytes and in time, in no particular unit."""

    @abstractmethod
    def step(self, names: Collection[str]) -> None:
        """Gives each of these layers its next scheme."""

    @abstractmethod
    def left_in_float(self) -> dict[str, str]:
        """Returns why each weight that is not rounded stays in float."""

    def tied_names(self, name: str) -> list[str]:
        """Returns the names of all the layers that have this one's weight, its own too."""
        return [name]

    @contextmanager
    def noting_calls(self) -> Iterator[None]:
        """The first measurement runs in this."""
        yield

    def unranked(self) -> list[str]:
        """Returns narrow layers whose costs cannot be known."""
        return []


def multiple_of_bound(error: float, bound: float) -> float:
    """Returns an error as a multiple of the allowed one. NaN misses any bound."""
    if error <= 0:
        return 0.0
    return error / bound if bound > 0 and math.isfinite(error) else _EXCESS_OF_A_MISS


def widen(
    widths: Widths, excess: Callable[[], float], costs: Callable[[], Mapping[str, float]]
) -> dict[str, str]:
    """Widens in rounds, and returns the new scheme of each layer that it has changed.

    Args:
        excess: Measures the model, and returns its error as a multiple of the allowed one.
        costs: Returns `widths.costs` on what that measure has found wanting.
    """
    first_schemes = dict(widths.schemes)
    with widths.noting_calls():
        multiple = excess()
    rounds, last_multiple = 0, math.inf
    while multiple > 1:
        narrow = [name for name, scheme in widths.schemes.items() if scheme != FLOAT]
        if not narrow:
            break
        share = max(1 - 1 / (multiple * _MARGIN), _LEAST_SHARE)
        rounds += 1
        chosen = _costliest(widths, costs(), share) if rounds <= _CAREFUL_ROUNDS else []
        if chosen and multiple > _STUCK * last_multiple:
            chosen += widths.unranked()
        widths.step(chosen or narrow)
        last_multiple, multiple = multiple, excess()
    return {name: now for name, now in widths.schemes.items() if now != first_schemes[name]}


def _costliest(widths: Widths, all_costs: Mapping[str, float], share: float) -> list[str]:
    """Returns the cheapest to widen that together cause this share of the error."""
    costs = {name: cost for name, cost in all_costs.items() if cost > 0}
    wanted, chosen = share * sum(costs.values()), []
    for name in sorted(costs, key=lambda each: -costs[each] / widths.price(each)):
        if wanted > 0:
            chosen.append(name)
            wanted -= costs[name]
    return chosen
