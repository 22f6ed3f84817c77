import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded
from vkq.backend.fusion.column_affine import fold_column_affine


def after_a_product(function):
    def model(x, codes, scales, row):
        return function(F.linear(x, decoded(codes, scales)), row)

    x, row = torch.randn(4, 8), torch.randn(4)
    return try_pass(fold_column_affine, model, x, row=row, **weights(4, 8))


def test_a_bias_and_a_factor_go_into_the_product():
    assert after_a_product(lambda y, row: (y + row) * row * 2).names == ["Matmul"]


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda y, row: y + row[:, None], id="a term for each row"),
        pytest.param(lambda y, row: y.T * row, id="transposed"),
        pytest.param(lambda y, row: y * torch.inf, id="infinite"),
        pytest.param(lambda y, row: (y + row, y), id="the product is an output"),
    ],
)
def test_near_misses(function):
    assert not after_a_product(function).changed
