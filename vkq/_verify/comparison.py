"""Decides whether a result of the device is eager's."""

from dataclasses import dataclass

import torch
from torch import Tensor

# How far the results may move once a last bit has rounded a quantized activation the other way.
FLIPPED_CODE_DRIFT = 0.1


@dataclass(frozen=True)
class Expectation:
    value: Tensor
    # The value, had every near-tie in the fused step been rounded down, or up.
    alternatives: tuple[Tensor, ...] = ()
    # The relative error that passes, where a flipped tie can reach past the alternatives.
    drift: float = 0
    # The absolute error that passes, for results far smaller than their operands.
    floor: float = 0


def margin(value: Tensor, tolerance: float) -> Tensor:
    """Sums cancel, so an element's error also scales with the tensor's typical size."""
    return tolerance * (value.abs().nan_to_num(0, 0) + typical_size(value))


def typical_size(value: Tensor) -> float:
    sizes = value.abs().nan_to_num(0, 0)
    present = sizes[sizes > 0]
    return float(present.median()) if len(present) else 0


def relative_error(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    got, wanted = _as_doubles(actual), _as_doubles(expected)
    gap = (got - wanted).masked_fill(_same(got, wanted), 0).nan_to_num(float("inf"), float("inf"))
    return float(gap.norm() / wanted.nan_to_num(0, 0, 0).norm().clamp(min=1e-30))


def difference(actual: Tensor, expected: Expectation, tolerance: float) -> str | None:
    if actual.shape != expected.value.shape:
        return f"its shape is {list(actual.shape)}, and eager's {list(expected.value.shape)}"
    got, wanted = _as_doubles(actual), _as_doubles(expected.value)
    low = high = wanted
    for other in expected.alternatives:
        low, high = low.fmin(_as_doubles(other)), high.fmax(_as_doubles(other))
    if (actual.is_floating_point() or actual.is_complex()) and actual.dtype.itemsize > 1:
        slack = margin(wanted, max(tolerance, 2 * torch.finfo(actual.dtype).eps)) + expected.floor
        low, high = low - slack, high + slack
    wrong = ~(((low <= got) & (got <= high)) | _same(got, wanted))
    count = int(wrong.sum())
    if count == 0:
        return None
    if relative_error(got, wanted) < expected.drift:
        return None
    first = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{count} of {wrong.numel()} elements differ, first at {list(first)}: "
        f"{float(got[first]):.7g} on the device, {float(wanted[first]):.7g} in eager"
    )


def _as_doubles(x: Tensor) -> Tensor:
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).double()


def _same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())
