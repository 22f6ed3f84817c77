import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded, round_trip
from vkq.backend.fusion.padding import fold_padding
from vkq.backend.operations.matmul import Matmul


def convolve(prepare):
    def model(x, codes, scales):
        return F.conv2d(prepare(x), decoded(codes, scales))

    return try_pass(fold_padding, model, torch.randn(1, 4, 5, 6), **weights(4, 4, 3, 3))


def test_the_convolution_pads_for_itself():
    found = convolve(lambda x: round_trip(F.pad(x, [1, 0, 2, 1]), 0.1, 3))
    assert "Pad" not in found.names
    assert found.operations(Matmul)[0].geometry.padding == (2, 1)


@pytest.mark.parametrize(
    "prepare",
    [
        pytest.param(lambda x: F.pad(x, [1, 1, 1, 1], value=2), id="not with zeros"),
        pytest.param(lambda x: F.pad(x, [1, -1, 1, 1]), id="a crop"),
        pytest.param(lambda x: F.pad(x[:, 1:], [1, 1, 1, 1, 1, 0]), id="a channel"),
    ],
)
def test_near_misses(prepare):
    assert not convolve(prepare).changed


def test_a_padded_image_that_is_also_the_weight():
    def model(x):
        padded = round_trip(F.pad(x, [1, 1, 1, 1]), 0.1, 0)
        return F.conv2d(padded, padded[:, :, 2:5, 2:5])

    assert "Pad" in try_pass(fold_padding, model, torch.randn(1, 4, 5, 5)).names
