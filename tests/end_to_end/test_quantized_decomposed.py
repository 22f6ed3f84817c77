"""Every operator form, from torch.export to ExecuTorch's runtime."""

import math

import torch

from support.kernels import Const
from support.programs import Cases, load, lower
from support.reference import (
    CODES,
    FLOATS,
    assert_same,
    bounds,
    channels_last,
    codes,
    qd,
    scales,
    zeros,
)

INT8 = (-128, 127, torch.int8)


def test_every_operator_form(memory):
    cases = Cases()
    x, q = torch.randn(6, 32) * 4, codes([6, 32])
    low, high = torch.tensor(-100), torch.tensor([90])
    for wrap in (lambda tensor: tensor, Const):
        for name, source, more in [("quantize", x, []), ("dequantize", q, [torch.float32])]:
            scale, zero = wrap(scales(1).double()), wrap(zeros(1))
            per_tensor = getattr(qd, f"{name}_per_tensor")
            cases.add(per_tensor.default, wrap(source), 0.1, -3, *INT8)
            cases.add(per_tensor.tensor, source, scale, zero, *INT8)
            cases.add(per_tensor.tensor2, source, scale, zero, wrap(low), wrap(high), torch.int8)
            for form, shape, rest in [
                ("channel", [32], [-1, *INT8]),
                ("token", [6, 1], [*INT8, *more]),
                ("channel_group", [6, 4], [*INT8, 8, *more]),
                ("channel_group", [6, 1], [*INT8, 128, *more]),
            ]:
                operator = getattr(qd, f"{name}_per_{form}")
                cases.add(operator, source, wrap(scales(*shape)), wrap(zeros(*shape)), *rest)
    cases.add(qd.dequantize_per_channel_group, q, scales(6, 2), None, *INT8, 16, torch.float16)
    cases.add(qd.choose_qparams.tensor, x, 0, 255, 1.0, torch.uint8)
    cases.add(qd.choose_qparams_symmetric.tensor, x, -127, 127, 1e-9, torch.int8)
    cases.add(qd.choose_qparams_per_token, x.half(), torch.int8)
    cases.add(qd.choose_qparams_per_token_asymmetric, x.double(), torch.int8)
    cases.check()


def test_callers_see_the_exported_dtypes():
    cases = Cases()
    for dtype, float_dtype in zip(CODES, [*FLOATS, torch.float32], strict=True):
        parameters = scales(3, 1).to(float_dtype), zeros(3, 1), *bounds(dtype), dtype
        cases.add(qd.quantize_per_token, (torch.randn(3, 7) * 50).to(float_dtype), *parameters)
        arguments = 0.3, 2, *bounds(dtype), dtype
        cases.add(qd.dequantize_per_tensor, codes([7], dtype), *arguments, out_dtype=float_dtype)
    cases.check()


def test_ranks_empty_tensors_and_dim_orders(memory):
    cases = Cases()
    for shape in [(), (0,), (3, 0, 2), (1,), (3, 5, 7), (2, 3, 1, 2, 3, 2, 1, 3), (2,) * 10]:
        cases.add(qd.quantize_per_tensor, torch.randn(shape), 0.02, 1, *INT8)
        cases.add(qd.dequantize_per_tensor, codes(shape), 0.02, 1, *INT8)
        if shape:
            parameters = scales(shape[0]), zeros(shape[0]), 0, *INT8
            cases.add(qd.quantize_per_channel, torch.randn(shape), *parameters)
    for shape in [(2, 3, 4, 5), (2, 3, 1, 1), (1, 6, 1, 5)]:
        x = channels_last(torch.randn(shape))
        cases.add(qd.quantize_per_channel, x, scales(shape[1]), zeros(shape[1]), 1, *INT8)
        cases.add(qd.choose_qparams_per_token_asymmetric, x, torch.int8)
        tokens = scales(*shape[:3], 1), zeros(*shape[:3], 1), *INT8, torch.float32
        cases.add(qd.dequantize_per_token, x.to(torch.int8), *tokens)
    transposed = Const(codes([8, 6]).t())
    cases.add(qd.dequantize_per_channel, transposed, scales(6), None, 0, *INT8)
    cases.add(qd.dequantize_per_channel_group, transposed, scales(6, 2), None, *INT8, 4, x.dtype)
    cases.check()


def test_field_cases():
    cases = Cases()
    q, points = codes([4, 2]), torch.tensor([30, 50, 60, 90])
    for scale in [scales(4), scales(4).double()]:
        for zero in [
            *(points.to(d) for d in (torch.int8, torch.int32, torch.int64, torch.float32)),
            None,
        ]:
            expected = (q.float() - (0 if zero is None else points[:, None])) * scale.float()[
                :, None
            ]
            cases.add(qd.dequantize_per_channel, q, scale, zero, 0, *INT8, expected=expected)
    for shape, axis in [*(((2, 3, 4, 5), axis) for axis in range(4)), ((2, 4, 4), -1), ((7,), 0)]:
        parameters = scales(shape[axis]), zeros(shape[axis]), axis
        cases.add(qd.quantize_per_channel, torch.randn(shape), *parameters, *INT8)
    int32 = (*bounds(torch.int32), torch.int32)
    cases.add(qd.quantize_per_channel, torch.randn(3, 5) * 1e5, scales(3), zeros(3), 0, *int32)
    for shape in [(3, 5, 7), (2, 3, 5, 7)]:
        cases.add(qd.quantize_per_tensor, torch.randn(shape), 0.05, 0, -8, 7, torch.int8)
        cases.add(qd.dequantize_per_tensor, codes(shape), 0.05, 3, *INT8)

    def literal(operator, values, *args, expected, dtype=torch.float32):
        cases.add(
            operator, torch.tensor(values, dtype=dtype), *args, expected=torch.tensor(expected)
        )

    ties = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5]
    literal(qd.quantize_per_tensor, ties, 1.0, 0, *INT8, expected=[0, 2, 2, 0, -2, -2])
    literal(qd.quantize_per_tensor, [[0.5, 1.5]], 1.0, 1, *INT8, expected=[[1, 3]])
    ones = torch.ones(1, 1)
    literal(qd.quantize_per_token, [[0.5, 1.5]], ones, ones.long(), *INT8, expected=[[2, 2]])
    huge = [2.0**32, math.inf]
    literal(qd.quantize_per_tensor, huge, 1.0, 0, 0, 255, torch.uint8, expected=[255, 255])
    literal(qd.dequantize_per_tensor, [127], 1.0, -128, *INT8, expected=[255.0], dtype=torch.int8)
    tokens = torch.randn(2, 3, 8)
    tokens[1, 1] = 0
    cases.add(qd.choose_qparams_per_token_asymmetric, tokens, torch.int8)
    cases.add(
        qd.quantize_per_token, torch.randn(65536, 4), scales(65536, 1), zeros(65536, 1), *INT8
    )
    cases.add(qd.choose_qparams.tensor, torch.randn(1, 384), -128, 127, 1e-9, torch.int8)
    cases.check()


def test_a_round_trip_with_chosen_parameters_is_kept():
    def round_trip(x):
        scale, zero = qd.choose_qparams.tensor(x, -8, 7, 1e-9, torch.int8)
        q = qd.quantize_per_tensor.tensor(x, scale, zero, -8, 7, torch.int8)
        return qd.dequantize_per_tensor.tensor(q, scale, zero, -8, 7, torch.int8)

    x = torch.randn(33, 31)
    (result,) = load(lower(round_trip, [x]))(x)
    assert_same(result, round_trip(x))
    assert len(result.unique()) <= 16
