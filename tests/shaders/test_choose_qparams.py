"""choose_qparams.comp."""

import math

import torch

from support.kernels import Batch
from support.reference import FLOATS, channels_last, qd

# Around a quad, a team and one, two and three passes, for every tuning.
LENGTHS = [
    max(edge + d, 1) for edge in (0, 4, 32, 256, 384, 8192, 16384, 32768) for d in (-1, 0, 1)
]


def add_all_forms(batch, x, eps=2.0**-12):
    batch.add(qd.choose_qparams.tensor, x, -128, 127, eps, torch.int8)
    batch.add(qd.choose_qparams_symmetric.tensor, x, 0, 15, eps, torch.uint8)
    batch.add(qd.choose_qparams_per_token, x, torch.int8)
    batch.add(qd.choose_qparams_per_token_asymmetric, x, torch.int8)


def test_extremes_at_the_ends_of_rows_of_every_length(tuning):
    batch = Batch()
    for length in LENGTHS:
        x = torch.randn(3, length)
        x[0, -1], x[1, 0], x[1, -1], x[2, 0] = 50, -60, -70, 80
        batch.add(qd.choose_qparams_per_token_asymmetric, x, torch.int8)
    batch.check()


def test_row_counts_around_a_workgroup(tuning):
    batch = Batch()
    for rows in [0, 1, 63, 64, 65, 127, 128, 129, 2049]:
        batch.add(qd.choose_qparams_per_token, torch.randn(rows, 37), torch.int8)
    batch.check()


def test_dtypes_and_layouts():
    batch = Batch()
    for dtype in FLOATS:
        add_all_forms(batch, torch.randn(5, 9).to(dtype))
    add_all_forms(batch, channels_last(torch.randn(2, 3, 4, 5)))
    batch.check()


def test_one_sided_flat_and_tiny_inputs():
    batch = Batch()
    for x in [torch.rand(2, 9), -torch.rand(2, 9), torch.zeros(2, 9), torch.randn(2, 9) * 1e-6]:
        add_all_forms(batch, x)
        add_all_forms(batch, x, eps=0.5)
    for magnitude in [1e-36, 1e-38, 1e-40]:
        add_all_forms(batch, torch.randn(2, 9) * magnitude, eps=1e-44)
    batch.check()


def test_property_scales_are_correctly_rounded():
    magnitudes = torch.exp2(torch.rand(50_000, 1) * 140 - 20)
    batch = Batch()
    add_all_forms(batch, torch.randn(50_000, 2) * magnitudes)
    for low, high in [(0, 255), (-8, 7), (-32768, 32767), (0, 65535), (-1, 0), (0, 2**30)]:
        batch.add(qd.choose_qparams.tensor, torch.randn(9), low, high, 1e-12, torch.int32)
        batch.add(qd.choose_qparams_symmetric.tensor, torch.randn(9), low, high, 1e-12, torch.int32)
    batch.check()


def test_nan_and_infinity_reach_the_scale(tuning):
    batch = Batch()
    for value, zero in [(math.nan, 0), (-math.nan, 0), (math.inf, -128), (-math.inf, 0)]:
        x = torch.randn(20_000)
        x[12_345] = value
        expected = torch.tensor([abs(value)]), torch.tensor([zero])
        batch.add(qd.choose_qparams.tensor, x, -128, 127, 1e-9, torch.int8, expected=expected)
    batch.check()


def test_the_full_int32_range_does_not_wrap():
    batch = Batch()
    arguments = -(2**31), 2**31 - 1, 1e-30, torch.int32
    for x, zero in [(-1.0, 2**31 - 1), (1.0, -(2**31))]:
        expected = torch.tensor([2.0**-32]), torch.tensor([zero])
        batch.add(qd.choose_qparams.tensor, torch.tensor([x]), *arguments, expected=expected)
    batch.check()
