import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded
from vkq.backend.fusion.elementwise import fuse_elementwise


def test_a_chain_becomes_a_products_epilogue():
    def model(x, skip, codes, scales):
        return (F.linear(x, decoded(codes, scales)) + skip).relu() * 2

    found = try_pass(fuse_elementwise, model, torch.randn(3, 8), torch.randn(3, 4), **weights(4, 8))
    assert found.names == ["Matmul"]


def two_readers(x):
    shared = x.tanh()
    return shared + 1, shared * 2


def broadcast(x):
    return x[0].tanh() + x


@pytest.mark.parametrize("model", [two_readers, broadcast])
def test_nothing_is_computed_twice(model):
    assert not try_pass(fuse_elementwise, model, torch.randn(3, 8)).changed


def test_a_division_sees_no_element_that_eager_drops():
    def model(a, b):
        return F.pad(a[:, 1:] // b[:, 1:], [1, 0])

    a, b = torch.arange(12).view(3, 4), torch.arange(12).view(3, 4) % 4
    assert not try_pass(fuse_elementwise, model, a, b).changed
