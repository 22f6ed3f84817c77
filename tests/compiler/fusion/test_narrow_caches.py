import torch
from torch.nn.functional import scaled_dot_product_attention

from support.passes import try_pass
from vkq._ops.packed_rows import pack_rows, unpack_rows
from vkq.backend.fusion.narrow_caches import read_narrow_caches


def attend(view):
    def model(query, rows):
        heads = view(unpack_rows(rows))
        return scaled_dot_product_attention(query, heads, heads)

    rows = pack_rows(torch.randn(1, 2, 8, 8))
    return try_pass(read_narrow_caches, model, torch.randn(1, 2, 3, 8), rows)


def test_attention_reads_the_codes():
    names = attend(lambda heads: heads).names
    assert ("Attention" in names, "UnpackRows" in names) == (True, False)


def test_rows_that_are_not_heads_are_unpacked_first():
    assert not attend(lambda heads: heads.mT).changed
