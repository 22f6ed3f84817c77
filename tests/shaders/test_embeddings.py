"""lookup.comp, embedding_bag.comp and optimize_range.comp."""

import pytest
import torch

from support.kernels import Batch, Const
from support.reference import assert_same, codes, qd, scales

quantized, ops = torch.ops.quantized, torch.ops.vkq
WIDTHS = [("byte", 8), ("4bit", 4), ("2bit", 2)]


@pytest.mark.parametrize(("name", "bits"), WIDTHS)
def test_grouped_tables(name, bits):
    batch, operator = Batch(), getattr(qd, f"embedding_{name}")
    limits = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    indices = torch.tensor([[8, 0, 3], [3, 1, 8]])
    for size, groups in [(3, ()), (6, (3,)), (16, (2,)), (129, ())]:
        weight = codes([9, size], torch.int8 if bits == 8 else torch.uint8)
        scale, zero = scales(9, *groups), torch.randn(9, *groups).round()
        batch.add(operator, weight, scale, zero, *limits, indices)
        batch.add(operator, Const(weight), Const(scale.half()), None, *limits, indices.int())
    batch.add(operator.dtype, weight, scale, zero, *limits, indices, dtype=torch.bfloat16)
    batch.add(operator, weight, scale, None, *limits, indices[:0])
    batch.check()


def test_plain_tables_of_every_format():
    batch = Batch()
    for dtype in [torch.float32, torch.half, torch.bfloat16, torch.int32, torch.int8]:
        for columns in (1, 7, 256):
            table = (torch.randn(5, columns) * 30).to(dtype)
            batch.add(torch.ops.aten.embedding, table, torch.tensor([4, 0, 1]))
    batch.add(torch.ops.aten.embedding, Const(codes([5, 9], low=-4, high=3)), torch.tensor(4))
    batch.check()


@pytest.mark.parametrize(("name", "bits"), WIDTHS)
def test_rowwise_sums_equal_eager(name, bits):
    batch, operator = Batch(), getattr(quantized, f"embedding_bag_{name}_rowwise_offsets")
    indices, offsets = torch.randint(20, [40]), torch.tensor([0, 0, 1, 17, 17, 40])
    mapping = torch.randint(-1, 20, [20], dtype=torch.int32)
    for columns in (8 // bits, 24 // bits, 68):
        table = getattr(quantized, f"embedding_bag_{name}_prepack")(torch.randn(20, columns))
        batch.add(operator, Const(table), indices, offsets)
        batch.add(operator, table, indices.int(), offsets.int(), include_last_offset=True)
        batch.add(operator, table, indices, offsets, False, 0, True, torch.randn(40), mapping)
    batch.add(operator, table, indices.view(8, 5))
    batch.add(operator, table, indices[:0], offsets[:2])
    batch.add(operator, table, torch.randint(20, [70_000]), torch.tensor([0, 3]))
    batch.check()


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_modes_and_padding(mode):
    batch = Batch()
    table = quantized.embedding_bag_4bit_prepack(torch.randn(6, 10) - 3)
    for count in (30, 9_000):
        indices, offsets = torch.randint(6, [count]), torch.tensor([0, 1, 1, 9])
        indices[0] = 2
        batch.add(ops.embedding_bag_rowwise, table, indices, offsets, None, 4, 9, mode, False, 2)
    batch.add(ops.embedding_rowwise, table, indices[:9], 4, 9)
    batch.check()


@pytest.mark.parametrize(("bins", "ratio", "bits"), [(200, 0.16, 4), (200, 0.16, 2), (31, 0.9, 8)])
def test_the_range_search_equals_pytorch(bins, ratio, bits):
    batch = Batch()
    for rows, columns in [(130, 37), (9, 1), (3, 2_050)]:
        x = torch.randn(rows, columns) * torch.logspace(-3, 3, rows)[:, None]
        x[1], x[2, -1] = 0.3, torch.nan
        each = [torch.choose_qparams_optimized(row, columns, bins, ratio, bits) for row in x]
        expected = [torch.cat(bound) for bound in zip(*each, strict=True)]
        assert_same(ops.choose_qparams_optimized(x, bins, ratio, bits), expected)
        batch.add(ops.choose_qparams_optimized, x, bins, ratio, bits, expected=expected)
    batch.check()


def test_the_range_search_ends_where_pytorch_hangs():
    x = torch.tensor([[1, 1.000005, 1], [1000, 1000.002, 1000.001], [0, torch.inf, 1]])
    batch = Batch()
    batch.add(ops.choose_qparams_optimized, x, 200, 0.16, 4, expected=[x.amax(1), x.amin(1)])
    batch.add(ops.choose_qparams_optimized, x, 200, 0.16, 4)
    batch.check()
