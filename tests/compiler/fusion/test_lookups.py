import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded
from vkq.backend.fusion.lookups import fuse_lookups
from vkq.backend.operations.lookup import Layout, Lookup


def look_up(function):
    def model(tokens, codes, scales):
        return function(tokens, decoded(codes, scales))

    return try_pass(fuse_lookups, model, torch.tensor([3, 0, 7]), **weights(8, 8))


def test_only_the_rows_that_are_looked_up_are_decoded():
    assert look_up(F.embedding).names == ["Lookup"]


def test_a_tied_table_is_read_from_the_layers_panels():
    found = look_up(lambda tokens, table: F.linear(F.embedding(tokens, table), table))
    assert found.operations(Lookup)[0].table.layout == Layout.PANELS


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda tokens, table: F.embedding(tokens, table.flip(0)), id="flipped"),
        pytest.param(lambda tokens, table: F.embedding(tokens, table.tanh()), id="computed"),
    ],
)
def test_near_misses(function):
    assert not look_up(function).changed
