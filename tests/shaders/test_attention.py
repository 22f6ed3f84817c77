"""attention.comp, merge_splits.comp and mask_range.comp."""

import torch

from support.kernels import Batch, both, used_kernels
from support.reference import assert_close, relative_error

sdpa = torch.ops.aten.scaled_dot_product_attention


def assert_close_in_half(actual, expected, label):
    assert relative_error(actual[0], expected) < 2e-3, label


def heads(tokens, keys, width=16, count=2, key_count=2, batch=2):
    return [
        torch.randn(batch, n, length, width)
        for n, length in [(count, tokens), (key_count, keys), (key_count, keys)]
    ]


def test_sizes_around_every_tile_edge(tuning):
    batch = Batch()
    for tokens, keys in [(1, 1), (1, 7), (4, 8), (5, 9), (9, 65), (2, 129), (17, 64)]:
        batch.add(sdpa, *heads(tokens, keys))
    for width in (3, 40, 256):
        batch.add(sdpa, *heads(5, 11, width), scale=0.1)
    batch.add(sdpa, *heads(9, 9), is_causal=True)
    batch.add(sdpa, *heads(3, 10, count=6), enable_gqa=True)
    batch.add(sdpa, *(each.half() for each in heads(3, 10)))
    batch.add(sdpa, *(each[0] for each in heads(3, 10)))
    batch.check(assert_close)


def test_keys_of_fp16_whether_or_not_they_fill_whole_loads(tuning):
    batch = Batch("fp16")
    for tokens, width in [(1, 64), (5, 64), (5, 24), (5, 20)]:
        query, key, value = heads(tokens, 70, width)
        keys = both(batch, sdpa, key * 8, key, key)  # a layer's result, and so kept in fp16
        batch.expect(*both(batch, sdpa, query, keys, value))
    batch.check(assert_close_in_half)
    paired = {
        dispatch.specialization[dispatch.kernel.constant_ids["PAIRS_QUADS"]]
        for step in batch.plan.steps
        for dispatch in step.dispatches()
        if dispatch.kernel.name == "attention"
    }
    assert paired == {0, 1}


def test_one_token_splits_its_keys(tuning):
    batch = Batch()
    for keys, width, count, key_count in [(1024, 64, 9, 3), (333, 6, 5, 1), (70, 256, 1, 1)]:
        tensors = heads(1, keys, width, count, key_count)
        visible = torch.rand(2, count, 1, keys) < 0.5
        visible[..., keys // 2 :] = visible[0, 0] = False
        batch.add(sdpa, *tensors, enable_gqa=True)
        batch.add(sdpa, *tensors, visible, enable_gqa=True)
    batch.check(assert_close)
    assert "merge_splits" in used_kernels(batch)


def test_a_few_tokens_split_a_long_cache(tuning):
    batch = Batch()
    for tokens, keys, width, count in [(2, 256, 64, 8), (8, 333, 6, 10), (9, 256, 16, 2)]:
        tensors = heads(tokens, keys, width, count)
        visible = torch.rand(2, count, tokens, keys) < 0.5
        visible[..., keys // 2 :] = visible[0, 0, 1] = False
        batch.add(sdpa, *tensors, visible, enable_gqa=True)
    batch.add(sdpa, *heads(5, 300), is_causal=True)
    batch.check(assert_close)
    merging = [
        s for s in batch.plan.steps if "merge_splits" in {d.kernel.name for d in s.dispatches()}
    ]
    assert len(merging) == 3


def test_a_low_bias_hides_no_key_from_its_neighbours(tuning):
    """Softmax goes by differences, so no level of the bias itself means "masked"."""
    batch, row = Batch(), torch.tensor([1.0, 0.5, -0.5, -1.0])
    for tokens in (1, 5):
        # Scores of zero, since fp32 would round most of a score away beside such a bias.
        query, key, value = heads(tokens, 4)
        for level in (-60_000.0, -65_504.0, -1e6, 1e6):
            batch.add(sdpa, query * 0, key, value, (row + level).expand(tokens, 4))
    batch.check(assert_close)


def test_masks(tuning):
    batch, tensors = Batch(), heads(9, 150)
    visible = torch.rand(2, 1, 9, 150) < 0.5
    visible[..., :20] = visible[..., 140:] = visible[0, 0, 3] = False
    batch.add(sdpa, *tensors, visible)
    batch.add(sdpa, *tensors, visible[1, 0, :1])
    for lowest in (-torch.inf, torch.finfo(torch.float32).min):
        batch.add(sdpa, *tensors, torch.randn(2, 2, 9, 150).masked_fill(~visible, lowest))
    batch.add(sdpa, tensors[0] * 30, *tensors[1:], visible)
    batch.check(
        lambda got, wanted, label: torch.testing.assert_close(got[0], wanted, rtol=1e-4, atol=1e-4)
    )
