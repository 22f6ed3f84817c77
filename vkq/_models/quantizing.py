"""Quantizes a model as an export's options say, measures it, and widens a default that misses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch.nn import Embedding, Linear, Module
from torch.nn.utils.parametrize import ParametrizationList, is_parametrized

from vkq._format.schemes import SCHEMES
from vkq._models.kind import Kind
from vkq._models.measures.distance import Distance
from vkq._models.options import ExportOptions
from vkq._progress import stage
from vkq._quantize.int8_inputs import quantize_input
from vkq._quantize.model import quantize
from vkq._quantize.scheme_choice import FLOAT, names_match
from vkq._quantize.spill import temporary_spill
from vkq._quantize.weight_widths import WeightWidths
from vkq._quantize.widening import widen


@dataclass(frozen=True)
class Quantized:
    distance: dict[str, Any] | None
    widened: dict[str, str]  # each layer's scheme, where the default's first one missed its bound
    warnings: list[str]


def quantize_and_measure(kind: Kind) -> Quantized:
    model, options = kind.model, kind.options
    skipped = _skipped_layers(model, options.skip_patterns)
    distance = Distance(model, kind.evaluations(), options.precision)
    widened, warnings = {}, []
    if options.scheme is None:
        _refuse_what_no_width_mends(distance, options)
        widened = _quantize_by_default(kind, skipped, distance)
    else:
        _quantize(kind, skipped)
        distance.measure()
    if kind.scheme in SCHEMES and FLOAT not in widened.values():
        warnings += _warnings_about_floats(model, kind.scheme, bool(skipped))
    return Quantized(distance.for_report(), widened, warnings + _warnings_about(distance, options))


def check_as_it_is(kind: Kind) -> Quantized:
    """For a checkpoint that is quantized already, measures only narrow activations or caches."""
    options = kind.options
    if not (_narrow_options(options) or options.int8_activations):
        return Quantized(None, {}, [])
    distance = Distance(kind.model, kind.evaluations(), options.precision)
    if options.scheme is None:
        _refuse_what_no_width_mends(distance, options)
    if options.int8_activations:
        for layer in kind.model.modules():
            if isinstance(layer, Linear) and is_parametrized(layer, "weight"):
                quantize_input(layer)
    if options.scheme or options.int8_activations:
        distance.measure()
    figures = distance.for_report() if options.int8_activations else None
    return Quantized(figures, {}, _warnings_about(distance, options))


def _warnings_about(distance: Distance, options: ExportOptions) -> list[str]:
    if distance.saturated:
        return [f"{_saturation(distance)}. Leave out `precision`"]
    remedies = ", or ".join(_remedies(options))
    return [
        f"the loss from quantization is large: {m}. Try {remedies}" for m in distance.misses()[:1]
    ]


def _quantize(kind: Kind, skipped: set[Module]) -> None:
    options = kind.options
    if kind.scheme == "int8":
        kind.quantize_static()
    elif kind.scheme != FLOAT:
        batch = None if options.no_calibration else kind.calibration()
        with stage(f"quantizing linear layers and embeddings to {kind.scheme}") as progress:
            quantize(
                kind.model,
                kind.scheme,
                filter_fn=lambda layer, _: _is_taken(layer, skipped),
                calibration=batch,
                embedding_bits=options.embedding_bits,
                group_size=options.group_size,
                progress=progress,
            )


def _quantize_by_default(kind: Kind, skipped: set[Module], distance: Distance) -> dict[str, str]:
    def may_widen(layer: Module) -> bool:
        has_given_bits = isinstance(layer, Embedding) and kind.options.embedding_bits is not None
        return _is_taken(layer, skipped) and not has_given_bits

    with temporary_spill() as spill:
        widths = WeightWidths(
            kind.model, lambda layer, _: kind.scheme if may_widen(layer) else FLOAT, spill
        )
        _quantize(kind, skipped)
        return widen(widths, distance.measure, lambda: widths.costs(distance.probes()))


def _is_taken(layer: Module, skipped: set[Module]) -> bool:
    """A pretrained model's convolutions are few and delicate, or else want static int8."""
    return isinstance(layer, Linear | Embedding) and layer not in skipped


def _refuse_what_no_width_mends(distance: Distance, options: ExportOptions) -> None:
    """Measures the checkpoint's own weights, with any narrow activations or cache."""
    asked = _narrow_options(options)
    if asked and distance.measure() > 1:
        cause = _saturation(distance) if distance.saturated else distance.misses()[0]
        raise ValueError(
            f"whatever its weights, the model loses its answers to {' and '.join(asked)}: "
            f"{cause}. Leave that out, or give a `scheme` to export it all the same"
        )


def _narrow_options(options: ExportOptions) -> list[str]:
    narrow = {"precision": "fp16", "kv_cache": "int8"}
    return [
        f'`{name}="{value}"`' for name, value in narrow.items() if getattr(options, name) == value
    ]


def _saturation(distance: Distance) -> str:
    name, greatest = next(iter(distance.saturated.items()))
    return f"{name} gives {greatest:.3g}, and fp16 saturates at 65,504"


def _skipped_layers(model: Any, patterns: list[str]) -> set[Module]:
    layers = {n: each for n, each in model.named_modules() if isinstance(each, Linear | Embedding)}
    skipped: set[Module] = set()
    for pattern in patterns:
        found = {each for name, each in layers.items() if names_match(name, pattern)}
        if not found:
            examples = ", ".join(dict.fromkeys([*list(layers)[:2], *list(layers)[-1:]]))
            raise ValueError(f"`skip` {pattern} names no layer; the model has such as {examples}")
        skipped |= found
    return skipped


def _warnings_about_floats(model: Any, scheme: str, has_skipped: bool) -> list[str]:
    held = [each for each in model.modules() if isinstance(each, ParametrizationList)]
    tables = {id(tensor) for each in held for tensor in each.parameters()}
    codes = [next(each.parameters()) for each in held]
    coded = sum({each.data_ptr(): each.numel() for each in codes}.values())  # tied ones count once
    floats = sum(each.numel() for each in model.parameters() if id(each) not in tables)
    if floats <= coded:
        return []
    advice = "Skip fewer layers" if has_skipped else "It takes only linear layers and embeddings"
    if model.main_input_name == "pixel_values" and not has_skipped:
        advice += '; for convolutions, try `scheme="int8"` with images as `calibration`'
    return [f"{scheme} left {floats / (floats + coded):.0%} of the weights in float. {advice}"]


def _remedies(options: ExportOptions) -> Iterator[str]:
    if options.kv_cache == "int8":
        yield '`kv_cache="fp16"`'
    if options.precision == "fp16":
        yield '`precision="fp32"`'
    if options.int8_activations:
        yield "leaving out `int8_activations`"
    elif options.scheme == "int8":
        yield "more varied images as `calibration`"
        yield "leaving out `scheme`, which keeps convolutions in float"
    elif options.scheme in SCHEMES:
        yield "leaving out `scheme`, so that the costliest layers are widened"
    elif options.embedding_bits:
        yield "leaving out `embedding_bits`"
    elif options.kv_cache != "int8" and options.precision != "fp16":
        yield '`kv_cache="fp32"`'
