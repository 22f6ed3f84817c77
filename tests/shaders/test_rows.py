"""normalize.comp, reduce.comp and cumulative.comp."""

import pytest
import torch

from support.kernels import Batch, check
from support.reference import assert_close, channels_last, codes

aten = torch.ops.aten


def test_softmax_and_layer_norm_around_every_team_edge(tuning):
    batch = Batch()
    for rows, columns in [
        (1, 1),
        (9, 3),
        (3, 33),
        (2, 384),
        (2, 513),
        (3, 4093),
        (2, 4100),
        (1, 70_001),
    ]:
        x = torch.randn(rows, columns) * 3 + 20
        batch.add(aten._softmax, x, -1, False)
        batch.add(
            aten.native_layer_norm,
            x,
            [columns],
            torch.rand(columns) + 1,
            torch.rand(columns) + 9,
            1e-5,
        )
    x = torch.randn(3, 5, 7)
    x[0, :3] = -torch.inf
    batch.add(aten._log_softmax, x, 1, False)
    batch.add(aten._softmax, x.half(), 1, False)
    batch.add(aten.native_group_norm, torch.randn(2, 6, 5), None, torch.rand(6), 2, 6, 5, 3, 1e-5)
    batch.check(assert_close)


def test_reductions_along_any_axes(tuning):
    batch, x = Batch(), torch.rand(3, 4, 5, 9)
    for dimensions in ([0], [1, 3], [-1], [2, 3], []):
        batch.add(aten.sum.dim_IntList, x, dimensions)
        batch.add(aten.amax, channels_last(x), dimensions, True)
    for length in (1, 255, 257, 70_000):
        batch.add(aten.mean.dim, torch.rand(2, length), [1])
        batch.add(aten.argmin, codes([length, 3]), 0)
    x = x.clone()
    x[0, 0, 1, 2] = torch.nan
    batch.add(aten.max.dim, x, 2)
    batch.add(aten.argmax, x[1].clone())
    batch.add(aten.var.correction, x, [1], correction=1)
    batch.add(aten.prod.dim_int, x, 1)
    batch.add(aten.any.dim, x > 0.9, 1)
    batch.add(aten.sum.dim_IntList, codes([5, 7]), [1])
    batch.add(aten.sum.dim_IntList, torch.zeros(3, 0), [1])
    batch.check(assert_close)


def test_running_sums():
    batch = Batch()
    for dimension in range(3):
        batch.add(aten.cumsum, torch.rand(3, 4, 67), dimension)
    batch.add(aten.cumsum, torch.rand(2, 20_000), 1)
    batch.add(aten.cumsum, torch.rand(2, 9) > 0.5, 1)
    batch.check(assert_close)


@pytest.mark.parametrize("operator", [aten.cumsum, aten.prod.dim_int])
def test_an_integer_overflow_is_an_error(operator):
    with pytest.raises(RuntimeError, match="does not fit"):
        check(operator, torch.tensor([2**30, 2**30, 2]), 0)
