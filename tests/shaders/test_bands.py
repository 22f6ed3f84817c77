"""Layers whose one image is larger than a binding. Small bands stand in for most of that size."""

import pytest
import torch
from torch import randn

from support.kernels import Batch, Const
from support.reference import assert_close, channels_last
from vkq.backend.emission import bands

aten = torch.ops.aten


def convolution(batch, x, weight, stride, padding, dilation, transposed=False, groups=1):
    settings = stride, padding, dilation, transposed, [0] * len(stride), groups
    batch.add(aten.convolution, x, Const(weight), None, *settings)


def pool(batch, x):
    settings = [3, 3], [2, 2], [1, 1], [1, 1], True
    maxima, _ = batch.lower(aten.max_pool2d_with_indices, x, *settings)
    batch.expect(maxima, aten.max_pool2d(x, *settings))


def dispatches(batch):
    return sum(len(step.choices[-1].dispatches) for step in batch.plan.steps)


LAYERS = {
    "strided": lambda b, x: convolution(b, x, randn(5, 4, 3, 3), [2, 1], [3, 1], [2, 1]),
    "depthwise": lambda b, x: convolution(
        b, x, randn(4, 1, 5, 3), [1, 1], [2, 1], [1, 1], groups=4
    ),
    "transposed": lambda b, x: convolution(b, x, randn(4, 3, 4, 3), [3, 1], [1, 0], [2, 1], True),
    "sound": lambda b, x: convolution(b, x.flatten(2), randn(6, 4, 7), [3], [4], [2]),
    "pool": pool,
}


@pytest.mark.parametrize("name", LAYERS)
def test_bands_meet_without_a_seam(name, monkeypatch):
    x, whole, banded = randn(2, 4, 23, 6), Batch(), Batch()
    LAYERS[name](whole, x)
    whole.compile()
    monkeypatch.setattr(bands, "_BAND_ELEMENTS", 150)
    LAYERS[name](banded, x)
    banded.check(assert_close)
    assert dispatches(banded) > dispatches(whole) + 4


def test_an_image_past_128_mib():
    x, batch = channels_last(randn(1, 16, 1500, 1450)), Batch()
    assert x.nbytes > 2**27
    convolution(batch, x, randn(4, 16, 3, 1), [2, 25], [1, 0], [1, 1])
    batch.check(assert_close)
