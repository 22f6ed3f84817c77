"""sort.comp, search.comp and segments.comp."""

import math

import pytest
import torch

from support.kernels import Batch, check

aten = torch.ops.aten


def with_ties(*shape):
    x = (torch.randn(shape) * 9).round()
    x.view(-1)[:5] = torch.tensor([math.nan, -math.inf, math.inf, -0.0, 0.0])
    return x


def test_sorting_is_stable(tuning):
    batch = Batch()
    for x, dimension in [(with_ties(3, 70), 1), (with_ties(700, 2), 0), (with_ties(5, 1), 1)]:
        batch.add(aten.sort.stable, x, stable=True, dim=dimension, descending=dimension == 0)
    batch.add(aten.sort.stable, torch.tensor([2**31 - 1, -(2**31), 0, 5]), stable=True)
    batch.check()


def test_topk_of_a_vocabulary_takes_the_first_of_equals():
    x = with_ties(2, 150_001)
    values, positions = x.sort(descending=True, stable=True)
    batch = Batch()
    batch.add(aten.topk, x, 50, expected=(values[:, :50], positions[:, :50]))
    batch.check()
    dispatches = [each for step in batch.plan.steps for each in step.choices[-1].dispatches]
    assert sum(each.cost for each in dispatches) < 20 * x.numel()  # a whole sort costs 300 times


def test_searching():
    batch, boundaries = Batch(), (torch.randn(3, 40) * 9).round().sort().values
    for right in (False, True):
        batch.add(aten.searchsorted.Tensor, boundaries, with_ties(3, 33), right=right)
        batch.add(aten.bucketize.Tensor, with_ties(2, 3, 9), boundaries[0].clone(), right=right)
    batch.check()


@pytest.mark.parametrize("reduction", ["sum", "prod", "mean", "amax", "amin"])
def test_scatters_that_reduce(reduction):
    batch, positions = Batch(), torch.randint(6, (3, 11))
    for dtype, includes_base in [(torch.float32, False), (torch.int64, True)]:
        x, values = ((torch.randn(shape) * 3).to(dtype) for shape in [(4, 7), (3, 12)])
        batch.add(
            aten.scatter_reduce.two, x, 1, positions, values, reduction, include_self=includes_base
        )
    batch.check()


def test_a_sum_has_the_bits_of_one_made_in_order(tuning):
    x, positions, values = torch.randn(5), torch.randint(5, (3000,)), torch.randn(3000) * 1e4
    batch = Batch()
    batch.add(aten.scatter_reduce.two, x, 0, positions, values, "sum")
    batch.check(
        lambda actual, expected, _: torch.testing.assert_close(actual[0], expected, rtol=0, atol=0)
    )


@pytest.mark.parametrize("position", [-1, 5])
def test_an_index_out_of_range_fails_the_call(position):
    x, positions = torch.zeros(5), torch.tensor([0, position])
    with pytest.raises(RuntimeError, match="an index is negative, or is not below the size of 5"):
        check(aten.scatter_reduce.two, x, 0, positions, torch.ones(2), "sum", expected=x)
