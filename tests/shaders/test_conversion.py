"""quantize.comp and dequantize.comp."""

import math

import pytest
import torch

from support.kernels import Batch, Const, check
from support.reference import (
    CODES,
    FLOATS,
    bounds,
    channels_last,
    codes,
    near_ties,
    qd,
    reference,
    scales,
    zeros,
)

INT8 = (-128, 127, torch.int8)
# Around a word, a thread's quads, a workgroup and a workgroup's quads, for every tuning.
EDGES = sorted(
    {max(edge + d, 0) for edge in (0, 4, 8, 16, 32, 256, 1024, 4096) for d in (-1, 0, 1)}
)


def add_per_channel(batch, x, axis, wrap=lambda tensor: tensor):
    count = x.shape[axis]
    parameters = wrap(scales(count)), wrap(zeros(count)), axis, *INT8
    batch.add(qd.quantize_per_channel, x, *parameters)
    batch.add(qd.dequantize_per_channel, (x * 30).to(torch.int8), *parameters)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint16, torch.int32], ids=str)
def test_sizes_around_every_edge(tuning, dtype):
    batch = Batch()
    for size in EDGES:
        batch.add(qd.quantize_per_tensor, near_ties([size], 0.03), 0.03, 7, *bounds(dtype), dtype)
        batch.add(qd.dequantize_per_tensor, codes([size], dtype), 0.03, 7, *bounds(dtype), dtype)
    batch.check()


def test_block_lengths_around_every_edge(tuning):
    batch = Batch()
    for length in [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 49, 64, 1025]:
        add_per_channel(batch, torch.randn(37, length), 0)
        add_per_channel(batch, torch.randn(3, 5, length), 1)
        add_per_channel(batch, torch.randn(37, length), 1)
    batch.check()


def test_channels_last_and_constant_parameters():
    batch = Batch()
    for axis in range(-4, 4):
        add_per_channel(batch, channels_last(torch.randn(2, 3, 4, 5)), axis)
        add_per_channel(batch, torch.randn(2, 3, 4, 5), axis, Const)
    batch.check()


def test_every_pair_of_float_and_code_formats():
    batch = Batch()
    for float_dtype in FLOATS:
        for dtype in CODES:
            arguments = 0.37, 3, *bounds(dtype), dtype
            batch.add(qd.quantize_per_tensor, (torch.randn(67) * 99).to(float_dtype), *arguments)
            batch.add(
                qd.dequantize_per_tensor, codes([67], dtype), *arguments, out_dtype=float_dtype
            )
    batch.check()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_value_is_read_and_every_midpoint_rounded(dtype):
    every = torch.arange(-32768, 32768).to(torch.int16).view(dtype)
    finite = every[every.isfinite()].double().sort().values
    midpoints = ((finite[1:] + finite[:-1]) / 2).float()
    bits = midpoints.view(torch.int32)
    probes = torch.cat([bits - 1, bits, bits + 1]).view(torch.float32)
    probes = torch.cat([probes, torch.tensor([65519.9, 65520.0, 3.4e38, math.inf, math.nan])])
    batch = Batch()
    for values, out in [(every, torch.float32), (probes, dtype)]:
        ones = torch.ones(len(values), dtype=torch.int8)
        batch.add(qd.dequantize_per_channel, ones, values, None, 0, *INT8, out_dtype=out)
    batch.check()


def test_parameter_dtypes():
    batch = Batch()
    x, q = torch.randn(4, 9) * 3, codes([4, 9], low=-50, high=50)
    for dtype in [*FLOATS, torch.int32]:
        scale = (scales(4) * 100).to(dtype)
        batch.add(qd.quantize_per_channel, x, scale, zeros(4), 0, *INT8)
        batch.add(qd.dequantize_per_channel, q, scale, zeros(4), 0, *INT8)
    for dtype in [*FLOATS, *CODES, torch.int64, torch.bool]:
        zero = (torch.rand(4) * 20).to(dtype)
        batch.add(qd.quantize_per_channel, x, scales(4), zero, 0, *INT8)
        if dtype != torch.bool:  # eager cannot subtract it
            batch.add(qd.dequantize_per_tensor.tensor, q, scales(1), zero[:1], *INT8)
    batch.check()


@pytest.mark.parametrize("bits", range(1, 10))
def test_constant_codes_of_every_width(bits):
    batch = Batch()
    for low, high in [(0, 2**bits - 1), (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)]:
        q, zero = codes([7, 45], torch.int16, low, high), codes([7], torch.int64, low, high)
        arguments = Const(scales(7)), Const(zero), 0, *bounds(torch.int16), torch.int16
        batch.add(qd.dequantize_per_channel, Const(q), *arguments)
    batch.check()


def test_infinities_saturate_and_nan_becomes_zero():
    x = torch.tensor([math.inf, -math.inf, math.nan, 2.0**32, -(2.0**32), 2.0**31])
    batch = Batch()
    for dtype in CODES:
        low, high = bounds(dtype)
        expected = torch.tensor([high, low, 0, high, low, high])
        batch.add(qd.quantize_per_tensor, x, 1.0, 5, low, high, dtype, expected=expected)
    expected = torch.tensor([9, 3, 3, 9, 3, 9])
    batch.add(qd.quantize_per_tensor, x, 1.0, 5, 3, 9, torch.int8, expected=expected)
    batch.check()


def test_subtracting_the_zero_point_never_wraps():
    batch = Batch()
    for dtype in CODES:
        q, zero = codes([8, 33], dtype), codes([8], dtype)
        expected = (q.long() - zero.long()[:, None]).float() * 0.5
        arguments = torch.full([8], 0.5), zero, 0, *bounds(dtype), dtype
        batch.add(qd.dequantize_per_channel, q, *arguments, expected=expected)
    batch.check()


def test_int32_codes_round_as_each_formula_does():
    q, int32 = torch.tensor([[2**24 + 1, 2**31 - 1]]).int(), (*bounds(torch.int32), torch.int32)
    batch = Batch()
    batch.add(qd.dequantize_per_tensor, q, 1.0, 1, *int32)
    batch.add(qd.dequantize_per_channel, q, torch.ones(1), Const(torch.tensor([1])), 0, *int32)
    batch.add(
        qd.quantize_per_tensor, torch.tensor([2.0**24 + 2, 1e9]), 1.0, 1, 0, 2**24 + 3, int32[2]
    )
    batch.check()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Const], ids=["input", "constant"])
def test_scales_of_every_magnitude(wrap):
    """Subnormal scales, inputs and results included."""
    scale = torch.randint(1, 0x7F800000, [4000], dtype=torch.int32).view(torch.float32)
    scale = scale * (torch.randint(0, 2, [4000]) * 2 - 1)
    x = near_ties([4000, 24], scale[:, None].double(), span=3)
    usable = scale.reciprocal().isfinite()  # else 0 * inf is NaN, which eager leaves undefined
    zero = wrap(zeros(4000)[usable])
    batch = Batch()
    batch.add(qd.quantize_per_channel, x[usable], wrap(scale[usable]), zero, 0, *INT8)
    batch.add(qd.dequantize_per_channel, codes([4000, 24]), wrap(scale), None, 0, *INT8)
    batch.check()


def test_a_zero_scale_saturates():
    x = torch.tensor([[1.0, -1.0, 0.0]])
    expected = torch.tensor([[127, -128, 0]])
    check(qd.quantize_per_channel, x, torch.zeros(1), zeros(1), 0, *INT8, expected=expected)


def test_bounds_from_tensors():
    x, scale, zero = torch.randn(99) * 9, scales(1), zeros(1)
    for dtype in [torch.int64, torch.int8, torch.float32]:
        low, high = torch.tensor([-8], dtype=dtype), torch.tensor(7, dtype=dtype)
        check(qd.quantize_per_tensor.tensor2, x, scale, zero, low, high, torch.int8)
    arguments = x, scale, zero, torch.tensor(-8), torch.tensor(300), torch.int8
    with pytest.raises(RuntimeError, match=r"within the range of torch\.int8"):
        check(qd.quantize_per_tensor.tensor2, *arguments, expected=x)


def test_per_token_parameters_broadcast_as_in_eager():
    x = torch.randn(2, 3, 6, 6)
    batch = Batch()
    batch.add(qd.quantize_per_token, channels_last(x), scales(2, 3, 6, 1), zeros(2, 3, 6, 1), *INT8)
    batch.add(qd.quantize_per_token, x[0, 0], scales(6), zeros(6, 1), *INT8)
    for scale, zero in [((3, 1, 1), (2, 1, 6, 1)), ((), (6, 1)), ((2, 3, 6, 6), (1,))]:
        arguments = scales(*scale), zeros(*zero), *INT8, torch.float32
        batch.add(qd.dequantize_per_token, codes(x.shape), *arguments)
    batch.check()


@pytest.mark.parametrize("seed", range(6))
def test_property_inputs_next_to_ties(seed):
    torch.manual_seed(seed)
    rows, groups = torch.randint(1, 40, [2]).tolist()
    size = [2, 3, 8, 20, 32, 48][seed]
    shape, zero = [rows, groups * size], zeros(rows, groups)
    scale = torch.exp(torch.randn(rows, groups) * 5)
    row_scale, row_zero = scale[:, :1].clone(), zero[:, :1].clone()
    x = near_ties(shape, row_scale.double())
    number = torch.rand((), dtype=torch.float64).item()
    batch = Batch()
    batch.add(qd.quantize_per_tensor, near_ties(shape, number), number, seed, *INT8)
    batch.add(qd.quantize_per_tensor.tensor, x[0], row_scale[0].double(), row_zero[0], *INT8)
    batch.add(qd.quantize_per_channel, x, row_scale[:, 0], row_zero[:, 0], 0, *INT8)
    batch.add(qd.quantize_per_token, x, row_scale, row_zero, *INT8)
    x = near_ties(shape, scale.double().repeat_interleave(size, 1))
    batch.add(qd.quantize_per_channel_group, x, scale, zero, *INT8, size)
    q = reference(qd.quantize_per_channel_group, x, scale, zero, *INT8, size)
    batch.add(qd.dequantize_per_channel_group, q, scale, zero, *INT8, size, torch.float32)
    batch.check()
