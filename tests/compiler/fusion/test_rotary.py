import pytest
import torch

from support.passes import try_pass
from vkq.backend.fusion.rotary import fuse_rotary_halves


def rotate(halves):
    def model(x, angles):
        return x * angles + torch.cat(halves(x), -1) * angles

    return try_pass(fuse_rotary_halves, model, torch.randn(2, 3, 8), torch.randn(3, 8))


def test_the_halves_are_read_in_place():
    assert rotate(lambda x: (-x[..., 4:], x[..., :4])).names == ["Pointwise"]


@pytest.mark.parametrize(
    "halves",
    [
        pytest.param(lambda x: (-x[..., 3:], x[..., :3]), id="unequal"),
        pytest.param(lambda x: (x[..., 4:].tanh(), x[..., :4]), id="computed"),
        pytest.param(lambda x: (-x[..., ::2], x[..., :4]), id="of different strides"),
    ],
)
def test_near_misses(halves):
    assert not rotate(halves).changed
