import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded
from vkq.backend.fusion.weights import absorb_weights
from vkq.backend.operations.matmul import Matmul


def test_a_product_reads_codes():
    def model(x, codes, scales):
        return F.linear(x, decoded(codes, scales))

    found = try_pass(absorb_weights, model, torch.randn(3, 8), **weights(5, 8))
    assert found.names == ["Matmul"]
    assert found.operations(Matmul)[0].weight.format.bits == 4


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda weight, x: weight[:, ::2], id="every other column"),
        pytest.param(lambda weight, x: weight.view(16, 8), id="reshaped across its scales"),
        pytest.param(lambda weight, x: weight[:, :8] * x[0], id="scaled by an input"),
    ],
)
def test_near_misses(change):
    def model(x, codes, scales):
        return F.linear(x, change(decoded(codes, scales), x))

    assert not try_pass(absorb_weights, model, torch.randn(3, 8), **weights(8, 16)).changed
