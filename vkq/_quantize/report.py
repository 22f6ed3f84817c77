"""What `measure` has found, as a table and as a plot."""

import os
from dataclasses import dataclass

from tabulate import tabulate
from torch.nn import Module

_MOST_PLOTTED = 30


@dataclass(frozen=True)
class LayerCost:
    """One layer in a `QuantizationReport`.

    Attributes:
        name: Its dotted name in the model.
        weights: How many it has.
        first_scheme: The scheme that was asked for.
        scheme: The one that it has now.
        share: Its estimated part of the outputs' squared error before widening, from 0 to 1.
    """

    name: str
    weights: int
    first_scheme: str
    scheme: str
    share: float


@dataclass(frozen=True, repr=False)
class QuantizationReport:
    """The result of `measure`. `print` shows it as a table.

    Attributes:
        model: The quantized model, for `vkq.export`.
        metric: The name of what the three scores measure.
        float_score: The float model's.
        first_score: The quantized model's, before any layer was widened.
        score: That of `model`.
        layers: The costliest first.
        schemes: Those that differ from the default, for `quantize` or `quantize_static`.
        left_in_float: Why each of the other weights stays in float.
    """

    model: Module
    metric: str
    float_score: float
    first_score: float
    score: float
    layers: list[LayerCost]
    schemes: dict[str, str]
    left_in_float: dict[str, str]

    def __repr__(self) -> str:
        rows = [
            [_label(each.name), f"{each.weights:,}", f"{each.share:.1%}", _schemes_of(each)]
            for each in self.layers
        ]
        headers = ["Layer", "Weights", "Share of the error", "Scheme"]
        aligned = ["left", "right", "right", "left"] if rows else None
        table = tabulate(rows, headers, disable_numparse=bool(rows), colalign=aligned)
        floats = [f"{_label(name)} is in float: {why}" for name, why in self.left_in_float.items()]
        return "\n".join([self._scores(), "", table, *floats])

    def _scores(self) -> str:
        scores = f"{self.metric}: {self.float_score:.4g} in float, {self.first_score:.4g} quantized"
        is_widened = any(each.scheme != each.first_scheme for each in self.layers)
        return f"{scores}, {self.score:.4g} widened" if is_widened else scores

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Draws a bar for each of the 30 costliest layers.

        Args:
            path: Its suffix picks the format, such as .png or .svg.

        Raises:
            ImportError: matplotlib is missing. `vkq[plots]` installs it.
        """
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise ImportError("a plot needs matplotlib, which vkq[plots] installs") from error
        layers = self.layers[:_MOST_PLOTTED]
        figure = Figure(figsize=(8, 1.5 + 0.3 * len(layers)), layout="constrained")
        axes, places = figure.subplots(), range(len(layers))
        bars = axes.barh(places, [100 * each.share for each in layers])
        axes.bar_label(bars, [_schemes_of(each) for each in layers], padding=4)
        axes.set_yticks(places, [_label(each.name) for each in layers], parse_math=False)
        axes.invert_yaxis()
        axes.margins(x=0.3)
        axes.set_xlabel("Share of the error, %")
        axes.set_title(self._scores(), parse_math=False)
        figure.savefig(path)


def _label(name: str) -> str:
    return name or "(the model)"


def _schemes_of(layer: LayerCost) -> str:
    is_widened = layer.scheme != layer.first_scheme
    return f"{layer.first_scheme} -> {layer.scheme}" if is_widened else layer.scheme
