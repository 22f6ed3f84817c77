import pytest
import torch
from torch.nn.functional import conv2d

from support.passes import try_pass
from support.reference import qd
from vkq.backend.fusion.window_rows import join_window_rows
from vkq.backend.operations.matmul import Matmul

INT8 = (-128, 127, torch.int8)


def convolve(channels, size, quantized=False, **settings):
    def model(x, weight):
        if quantized:
            x = qd.dequantize_per_tensor(qd.quantize_per_tensor(x, 0.05, 7, *INT8), 0.05, 7, *INT8)
            weight = qd.dequantize_per_tensor(weight, 0.01, 2, *INT8)
        return conv2d(x, weight, **settings)

    shape = 6, channels // settings.get("groups", 1), size, size
    weight = torch.randint(-99, 99, shape, dtype=torch.int8) if quantized else torch.randn(shape)
    return try_pass(join_window_rows, model, torch.randn(2, channels, 13, 16), weight=weight)


@pytest.mark.parametrize(
    ("size", "settings", "quantized", "k"),
    [
        pytest.param(7, {"stride": 2, "padding": 3}, True, 32, id="codes, read past the window"),
        pytest.param(3, {"padding": (2, 1), "dilation": (2, 1)}, False, 12, id="floats"),
        pytest.param(4, {"stride": 4}, False, 12, id="patches, with no fourth channel"),
    ],
)
def test_a_row_of_the_window_is_one_tap(size, settings, quantized, k):
    (matmul,) = convolve(3, size, quantized, **settings).operations(Matmul)
    assert (matmul.geometry.size, matmul.source.shape[3]) == ((size, 1), k)


@pytest.mark.parametrize(
    ("channels", "settings"), [(9, {}), (3, {"dilation": 2}), (6, {"groups": 2})]
)
def test_near_misses(channels, settings):
    assert not convolve(channels, 3, **settings).changed
