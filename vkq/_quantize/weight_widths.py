"""The widths of a model whose weights `quantize` has rounded. It is changed in place."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from torch.nn import EmbeddingBag, Module

from vkq._format.schemes import SCHEMES
from vkq._quantize.coverage import (
    CONVOLUTIONS,
    left_in_float,
    quantizable_layers,
    quantizable_weights,
)
from vkq._quantize.float_copy import FloatCopy, narrowest_exact
from vkq._quantize.model import quantize
from vkq._quantize.scheme_choice import FLOAT, GROUPED
from vkq._quantize.sensitivity import Probe, layer_costs
from vkq._quantize.spill import Spill
from vkq._quantize.widening import Widths

# The price of a step to each scheme, for each weight: its bytes, and its time.
_PRICES = {"8da8w": 1.0, "8w": 1.0, GROUPED: 0.5, FLOAT: 8.0}


class WeightWidths(Widths):
    """Keeps the float weights, so make it before the model is quantized.

    Layers that have one weight, such as an embedding and a tied head, go by the first one's name.

    Args:
        scheme_of: Gets a layer and its name, and returns the scheme that it is about to get.
            "float" leaves it and those tied to it as they are.
        spill: Where the float weights wait.
    """

    def __init__(
        self, model: Module, scheme_of: Callable[[Module, str], str], spill: Spill
    ) -> None:
        self.quantized = self.probed = model
        self.schemes, self.sizes = {}, {}
        self._copies: dict[str, list[FloatCopy]] = {}
        self._called: set[Module] = set()
        self._tied_names: dict[str, list[str]] = {}
        tied: dict[int, dict[str, Module]] = defaultdict(dict)
        for name, layer in quantizable_layers(model).items():
            tied[id(layer.get_parameter(quantizable_weights(layer)[0]))][name] = layer
        for layers in tied.values():
            if all(scheme_of(layer, name) != FLOAT for name, layer in layers.items()):
                name, first = next(iter(layers.items()))
                weights = {n: first.get_parameter(n).detach() for n in quantizable_weights(first)}
                kept = {n: spill.keep(narrowest_exact(each)) for n, each in weights.items()}
                self._copies[name] = [FloatCopy(layer, kept) for layer in layers.values()]
                self.schemes[name], self._tied_names[name] = scheme_of(first, name), list(layers)
                self.sizes[name] = sum(each.numel() for each in weights.values())
        # Those have a scale for each row, whatever the scheme.
        self._ungrouped = {
            name
            for name, copies in self._copies.items()
            if isinstance(copies[0].layer, (EmbeddingBag, *CONVOLUTIONS))
        }

    def costs(self, probes: Sequence[Probe]) -> dict[str, float]:
        narrow = {n: own for n, own in self._copies.items() if self.schemes[n] != FLOAT}
        by_layer = layer_costs(self.probed, [c for own in narrow.values() for c in own], probes)
        return {name: sum(by_layer[copy.layer] for copy in own) for name, own in narrow.items()}

    def left_in_float(self) -> dict[str, str]:
        return left_in_float(self.quantized)

    def tied_names(self, name: str) -> list[str]:
        return self._tied_names[name]

    def price(self, name: str) -> float:
        return _PRICES[self._next_scheme(name)] * self.sizes[name]

    def _next_scheme(self, name: str) -> str:
        if self.schemes[name] == GROUPED or isinstance(self._copies[name][0].layer, CONVOLUTIONS):
            return FLOAT
        scheme = SCHEMES[self.schemes[name]]
        if scheme.weight_bits < 8:
            return "8da8w" if scheme.quantizes_inputs else "8w"
        return FLOAT if name in self._ungrouped else GROUPED

    def step(self, names: Collection[str]) -> None:
        for name in names:
            scheme = self.schemes[name] = self._next_scheme(name)
            floats = self._copies[name][0].float_weights()
            for copy in self._copies[name]:
                copy.restore(floats)
            if scheme != FLOAT:
                self._quantize(self.tied_names(name), scheme)

    def _quantize(self, names: Collection[str], scheme: str) -> None:
        schemes = dict.fromkeys(names, scheme)
        quantize(self.quantized, "8w", filter_fn=lambda _, name: name in names, schemes=schemes)

    @contextmanager
    def noting_calls(self) -> Iterator[None]:
        with ExitStack() as undo:
            for copy in (copy for own in self._copies.values() for copy in own):
                undo.enter_context(
                    copy.layer.register_forward_hook(lambda layer, *_: self._called.add(layer))
                )
            yield

    def unranked(self) -> list[str]:
        """The model reads the weight of such a layer itself, and never calls it."""
        return [
            name
            for name, copies in self._copies.items()
            if self.schemes[name] not in (GROUPED, FLOAT)
            and not any(each.layer in self._called for each in copies)
        ]
