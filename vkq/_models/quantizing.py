"""Quantizes a model as an export's options say."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from torch.nn import Embedding, Linear
from torch.nn.utils.parametrize import ParametrizationList

from vkq._models.options import ExportOptions
from vkq._progress import stage
from vkq._quantize.calibration import Batch
from vkq._quantize.model import quantize


def quantize_as_asked(
    model: Any, scheme: str, options: ExportOptions, calibration: Callable[[], Batch | None]
) -> list[str]:
    """Quantizes in place, and returns warnings. `calibration` makes the batch, if one is wanted."""
    if scheme == "float":
        return []
    skipped = _skipped_layers(model, options.skip_patterns)
    batch = None if options.no_calibration else calibration()
    with stage(f"quantizing linear layers and embeddings to {scheme}") as progress:
        quantize(
            model,
            scheme,
            filter_fn=lambda layer, _: layer not in skipped,
            calibration=batch,
            embedding_bits=options.embedding_bits,
            group_size=options.group_size,
            progress=progress,
        )
    return _warnings_about_floats(model, scheme, bool(skipped))


def _skipped_layers(model: Any, patterns: list[str]) -> set[Any]:
    layers = {n: each for n, each in model.named_modules() if isinstance(each, Linear | Embedding)}
    skipped = set()
    for pattern in patterns:
        # Any run of whole parts of a name: `lm_head`, `layers.0` or `mlp.down*`.
        found = {each for n, each in layers.items() if fnmatchcase(f".{n}.", f"*.{pattern}.*")}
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
