import pytest
import torch

from support.passes import try_pass
from vkq.backend.fusion.norms import fuse_rms_norms
from vkq.backend.operations.normalize import Norm, Normalize


def inverse_rms(squares, dimension=-1):
    return torch.rsqrt(squares.mean(dimension, keepdim=True) + 1e-3)


def test_a_norm_and_its_weight_become_one_task():
    def model(x, weight):
        return weight * (x * inverse_rms(x.pow(2)))

    found = try_pass(fuse_rms_norms, model, torch.randn(2, 3, 8), weight=torch.randn(8))
    (norm,) = found.operations(Normalize)
    assert found.names == ["Normalize"]
    assert (norm.norm, norm.weight.shape) == (Norm.RMS, (8,))


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(lambda x: x * inverse_rms(x * x, 0), id="down the columns"),
        pytest.param(lambda x: x * inverse_rms(x.T * x.T), id="of the transpose"),
        pytest.param(lambda x: x * inverse_rms(x * x).flip(0), id="another row's factor"),
        pytest.param(lambda x: x * inverse_rms((x * x)[:, :4]), id="of half the row"),
    ],
)
def test_near_misses(model):
    assert not try_pass(fuse_rms_norms, model, torch.randn(8, 8)).changed
