import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass
from vkq.backend.fusion.grouped_heads import share_key_heads
from vkq.backend.operations.attention import Attention


def attend(repeat):
    def model(query, key):
        return F.scaled_dot_product_attention(query, repeat(key), repeat(key + 1))

    return try_pass(share_key_heads, model, torch.randn(1, 4, 3, 8), torch.randn(1, 2, 5, 8))


def test_repeated_heads_are_read_in_place():
    found = attend(lambda x: x[:, :, None].expand(1, 2, 2, 5, 8).reshape(1, 4, 5, 8))
    (attention,) = found.operations(Attention)
    assert attention.key.shape == attention.value.shape == (1, 2, 5, 8)


@pytest.mark.parametrize(
    "repeat",
    [
        pytest.param(lambda x: x[:, None].expand(1, 2, 2, 5, 8).reshape(1, 4, 5, 8), id="tiled"),
        pytest.param(
            lambda x: x[:, :, None].expand(1, 2, 2, 5, 8).reshape(1, 4, 5, 8).flip(1), id="flipped"
        ),
    ],
)
def test_near_misses(repeat):
    assert not attend(repeat).changed
