"""torchao's affine operators, integer and float8, on the block kernels."""

import math

import pytest
import torch
import torchao  # noqa: F401

from support.kernels import Batch, Const, both
from support.reference import codes, near_ties, qd, scales, zeros

ao = torch.ops.torchao
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
MAPPINGS = ["ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"]
BLOCKS = [
    ((6, 64), (1, 32)),
    ((6, 10), (2, 5)),
    ((6, 10), (6, 1)),
    ((5, 7), (5, 7)),
    ((3, 5), (1, 1)),
    ((4, 6, 9), (2, 1, 3)),
    ((1, 1, 12), (1, 1, 12)),
]


def grid(shape, block):
    return [size // length for size, length in zip(shape, block, strict=True)]


def spread(parameter, block):
    for dimension, length in enumerate(block):
        parameter = parameter.repeat_interleave(length, dimension)
    return parameter


def test_integer_conversions_of_any_block():
    batch = Batch()
    for shape, block in BLOCKS:
        scale, zero = scales(*grid(shape, block)), zeros(*grid(shape, block)).int()
        x = near_ties(shape, spread(scale, block))
        batch.add(ao.quantize_affine, x, block, scale.flatten(), zero, torch.int8)
        batch.add(ao.dequantize_affine, codes(shape), block, Const(scale), zero, torch.int8)
    for dtype, low, high in [
        (torch.uint4, None, None),
        (torch.int8, -8, 7),
        (FLOAT8[0], None, None),
    ]:
        batch.add(ao.quantize_affine, x, block, scale, zero, dtype, low, high)
    batch.add(
        ao.dequantize_affine, codes(shape), block, scale, None, torch.int8, None, None, torch.half
    )
    batch.check()


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_choosing_parameters(mapping):
    batch = Batch()
    for shape, block in BLOCKS:
        x = torch.randn(shape)
        x[0] = 0
        batch.add(ao.choose_qparams_affine, x, mapping, block, torch.int8)
    x, block = torch.cat([torch.randn(40, 8), torch.rand(3, 8), -torch.rand(3, 8)]), (1, 8)
    for dtype, low, high in [(torch.uint8, 1, 200), (torch.int8, -8, 7), (torch.int32, None, None)]:
        batch.add(ao.choose_qparams_affine, x[:43], mapping, block, dtype, low, high, 0.01)
    narrow = torch.bfloat16, torch.int8, True
    batch.add(ao.choose_qparams_affine, x, mapping, block, torch.int8, None, None, None, *narrow)
    batch.check()


def all_codes(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_float8_every_code_and_every_midpoint(dtype):
    batch, one = Batch(), torch.ones(())
    values = all_codes(dtype).float()
    finite = values[values.isfinite()].sort().values
    middles = (finite[1:] + finite[:-1]) / 2
    beside = [middles.nextafter(torch.tensor(limit)) for limit in (math.inf, -math.inf)]
    x = torch.cat([values, middles, *beside, torch.tensor([math.inf, -1e30, 1e-40])])
    for scale in [one, one * 0.37, one * 3e-5]:
        expected = ao.quantize_affine_float8_non_decomposed(x * scale, scale, dtype)
        result = batch.lower(ao.quantize_affine_float8_non_decomposed, x * scale, scale, dtype)
        batch.expect(result, expected)
        batch.add(ao.dequantize_affine_float8_non_decomposed, all_codes(dtype), scale)
    limit = int(torch.finfo(dtype).max)
    batch.add(qd.quantize_per_tensor, x[x.isfinite()], 0.5, 0, -limit, limit, dtype)
    batch.add(qd.dequantize_per_tensor, all_codes(dtype), 0.5, 0, -limit, limit, dtype)
    batch.check()


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_float8_granularities(dtype):
    batch = Batch()
    x = torch.randn(6, 20) * 9
    for shape in [(1,), (6, 1), (1, 20), (3, 4), (6, 20)]:
        scale = scales(*shape)
        batch.add(ao.quantize_affine_float8_non_decomposed, x, scale, dtype)
        batch.add(ao.dequantize_affine_float8_non_decomposed, Const(x.to(dtype)), scale, torch.half)
    batch.add(ao.quantize_affine_float8_non_decomposed, x[:, :6].clone(), scales(6), dtype)
    for block in [(1, 20), (6, 20), (2, 5)]:
        batch.add(ao.choose_scale_float8, x, block, dtype)
    batch.add(ao.choose_scale_float8, x, (1, 2), dtype, torch.float32, 5.0, 12.0)
    batch.add(ao.choose_scale_float8, x, (1, 2), dtype, torch.float8_e8m0fnu)
    batch.check()


def test_float8_field_cases():
    batch, quantize = Batch(), ao.quantize_affine_float8_non_decomposed
    x = torch.tensor([[0.0, 0, 0, 0], [0, 0, 0.1, 0.1]]).half()
    for dtype in FLOAT8:
        scale = ao.choose_scale_float8(x.float(), (1, 4), dtype)
        top = torch.finfo(dtype).max
        batch.add(quantize, x, scale, dtype, expected=torch.tensor([[0.0] * 4, [0, 0, top, top]]))
    large = torch.tensor([448.0, 500, -1000])
    batch.add(quantize, large, torch.ones(1), FLOAT8[0], expected=large.clamp(-448, 448))
    batch.check()


def test_a_zero_point_that_is_not_whole_after_another_operator():
    batch, tables = Batch(), (Const(torch.tensor(0.5)), Const(torch.tensor(2.75)))
    x = both(batch, torch.ops.aten.relu, torch.randn(6, 12) * 10)
    batch.expect(*both(batch, torch.ops.torchao.quantize_affine, x, [6, 12], *tables, torch.int8))
    batch.check()
