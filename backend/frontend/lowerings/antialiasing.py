"""Antialiased resizes, between any sizes: a pass along the width, and then one along the height."""

from collections.abc import Sequence
from functools import partial

import torch

from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir import reals
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import Size, at_most, maximum
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.resample import Resample


def _step(length: Size, count: Size, factor: float | None, aligns: bool) -> reals.Real:
    """Returns the source's pixels for each of the result's."""
    if aligns:
        return reals.divide((length - 1) * at_most(2, count), maximum(count - 1, 1))
    return reals.divide(1, factor) if factor else reals.divide(length, maximum(count, 1))


def _resize(
    is_cubic: bool,
    graph: Graph,
    x: Value,
    size: Sequence[Size],
    aligns: bool,
    *factors: float | None,
) -> Value:
    dtype, shape = x.dtype, graph.settle([*x.shape[:2], *size])
    for length in (*x.shape[2:], *shape[2:]):
        graph.require(at_most(1, length), "a resized image has a side of {}", length)
    for dimension in (3, 2):
        step = _step(x.shape[dimension], shape[dimension], factors[dimension - 2], aligns)
        # As in eager, each pass over bytes gives bytes.
        operation = Resample(x, dimension, reals.float32_word(step), is_cubic, dtype == torch.uint8)
        resized = [*x.shape[:dimension], *shape[dimension:]]
        x = graph.compute(operation, empty(resized, torch.float32))
    return cast(graph, x, dtype)


def _resize_by_size_or_factors(
    is_cubic: bool,
    graph: Graph,
    x: Value,
    size: Sequence[Size] | None,
    aligns: bool,
    factors: Sequence[float] | None,
) -> Value:
    if size is not None:
        return _resize(is_cubic, graph, x, size, aligns, None, None)
    assert factors is not None
    scaled = list(map(reals.floor, map(reals.multiply, x.shape[2:], factors)))
    return _resize(is_cubic, graph, x, scaled, aligns, *factors)


for _name, _is_cubic in [("bilinear", False), ("bicubic", True)]:
    lowers(f"aten._upsample_{_name}2d_aa")(partial(_resize, _is_cubic))
    lowers(f"aten._upsample_{_name}2d_aa.vec")(partial(_resize_by_size_or_factors, _is_cubic))
