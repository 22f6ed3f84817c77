"""Gives a quantized model's costliest layers more bits, until the model is close enough."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from torch.nn import Embedding, Linear, Module

from vkq._quantize.float_copy import FloatCopy, narrowest_exact
from vkq._quantize.layers import has_float_rows
from vkq._quantize.model import quantize
from vkq._quantize.sensitivity import Probe, layer_costs
from vkq._quantize.spill import Spill

FLOAT = "float"
_GROUP = 32
_GROUPED = f"8w in groups of {_GROUP}"  # where a row's few large weights cost the others less
# Each width's next, and the price of that step for each weight: its bytes, and its time.
_STEPS = {
    "8da4w": ("8da8w", 1.0),
    "8da8w": (_GROUPED, 0.5),
    "8w": (_GROUPED, 0.5),
    _GROUPED: (FLOAT, 8.0),
}
_LEAST_SHARE = 0.3  # of the error, that a round takes on
_MARGIN = 1.2  # since the costs are estimates
_STUCK = 0.9  # the share of the error that a round must get below
_CAREFUL_ROUNDS = 8  # after them, a round widens every layer


@dataclass(eq=False)
class _Weight:
    """One weight, and the layers that have it, such as an embedding and a tied head."""

    name: str
    copies: list[FloatCopy]
    size: int
    scheme: str

    @property
    def price(self) -> float:
        return _STEPS[self.scheme][1] * self.size


class Widening:
    """Keeps the float weights. Make it first, then quantize the model, and then call `widen`.

    Args:
        scheme: The one that the model is about to be quantized to: "8da4w", "8da8w" or "8w".
        may_widen: Gets a layer, and returns False to leave it and those tied to it as they are.
        spill: Where the float weights wait.
    """

    def __init__(
        self, model: Module, scheme: str, may_widen: Callable[[Module], bool], spill: Spill
    ) -> None:
        self._model, self._first_scheme = model, scheme
        tied: dict[int, dict[str, Module]] = defaultdict(dict)
        for name, layer in model.named_modules():
            if isinstance(layer, Linear | Embedding) and has_float_rows(layer):
                tied[id(layer.weight)][name] = layer
        self._weights = []
        for layers in tied.values():
            if all(map(may_widen, layers.values())):
                name, first = next(iter(layers.items()))
                weight = first.get_parameter("weight").detach()
                kept = spill.keep(narrowest_exact(weight))
                copies = [FloatCopy(layer, kept) for layer in layers.values()]
                self._weights.append(_Weight(name, copies, weight.numel(), scheme))

    def widen(
        self, excess: Callable[[], float], probes: Callable[[], Sequence[Probe]]
    ) -> dict[str, str]:
        """Widens in rounds, and returns the new scheme of each layer that it has changed.

        Args:
            excess: Measures the model, and returns its error as a multiple of the allowed one.
            probes: Returns runs of what that measure has found wanting, which rank the layers.
        """
        with self._noting_calls() as called:
            multiple = excess()
        # The model reads such a layer's weight itself, so its cost is unknown.
        uncalled = [w for w in self._weights if not any(each.layer in called for each in w.copies)]
        rounds, last_multiple = 0, math.inf
        while multiple > 1:
            narrow = [each for each in self._weights if each.scheme != FLOAT]
            if not narrow:
                break
            share = max(1 - 1 / (multiple * _MARGIN), _LEAST_SHARE)
            rounds += 1
            chosen = self._costliest(narrow, probes(), share) if rounds <= _CAREFUL_ROUNDS else []
            if chosen and multiple > _STUCK * last_multiple:
                chosen += [each for each in uncalled if each.scheme not in (_GROUPED, FLOAT)]
            for weight in chosen or narrow:
                self._widen(weight)
            last_multiple, multiple = multiple, excess()
        return {w.name: w.scheme for w in self._weights if w.scheme != self._first_scheme}

    @contextmanager
    def _noting_calls(self) -> Iterator[set[Module]]:
        called: set[Module] = set()
        with ExitStack() as undo:
            for copy in (copy for weight in self._weights for copy in weight.copies):
                undo.enter_context(
                    copy.layer.register_forward_hook(lambda layer, *_: called.add(layer))
                )
            yield called

    def _costliest(
        self, weights: list[_Weight], probes: Sequence[Probe], share: float
    ) -> list[_Weight]:
        """Returns the cheapest to widen that together cause this share of the error."""
        copies = [copy for weight in weights for copy in weight.copies]
        by_layer = layer_costs(self._model, copies, probes)
        costs = {each: sum(by_layer[copy.layer] for copy in each.copies) for each in weights}
        wanted, chosen = share * sum(costs.values()), []
        for weight in sorted(weights, key=lambda each: -costs[each] / each.price):
            if wanted > 0 and costs[weight] > 0:
                chosen.append(weight)
                wanted -= costs[weight]
        return chosen

    def _widen(self, weight: _Weight) -> None:
        weight.scheme, floats = _STEPS[weight.scheme][0], weight.copies[0].float_weight()
        for copy in weight.copies:
            copy.restore(floats)
        if weight.scheme != FLOAT:
            layers = {copy.layer for copy in weight.copies}
            scheme, group = ("8w", _GROUP) if weight.scheme == _GROUPED else (weight.scheme, None)
            quantize(
                self._model, scheme, filter_fn=lambda each, _: each in layers, group_size=group
            )
