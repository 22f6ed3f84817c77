import pytest
import torch

from support.passes import try_pass, weights
from vkq.backend.fusion.integer_products import fuse_integer_products


def scaled_product(scale_shape):
    def model(x, scale, codes):
        return torch._int_mm(x, codes.t()).float() * scale

    x = torch.randint(-128, 128, [3, 32], dtype=torch.int8)
    codes = weights(8, 32)["codes"]
    return try_pass(fuse_integer_products, model, x, torch.rand(scale_shape), codes=codes)


def test_a_scale_for_each_row_joins_the_product():
    assert scaled_product([3, 1]).names == ["Matmul"]


@pytest.mark.parametrize("shape", [[1, 8], [3, 8]])
def test_a_scale_that_varies_by_column_does_not(shape):
    assert not scaled_product(shape).changed
