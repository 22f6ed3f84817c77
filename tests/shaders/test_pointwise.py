"""pointwise.comp: its functions, broadcasting, gathers and scatters."""

import math

import pytest
import torch

from support.kernels import Batch, check
from support.reference import assert_close, channels_last, codes

aten = torch.ops.aten
UNARY = [
    "abs",
    "neg",
    "sign",
    "floor",
    "ceil",
    "trunc",
    "round",
    "sqrt",
    "rsqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sigmoid",
    "tanh",
    "erf",
    "sin",
    "cos",
    "sinh",
    "cosh",
    "reciprocal",
    "relu",
    "gelu",
    "leaky_relu",
    "elu",
    "hardtanh",
    "isnan",
    "isinf",
]


def test_functions_of_one_float():
    batch, magnitudes = Batch(), torch.logspace(-6, 1.9, 300)
    x = torch.cat([magnitudes, -magnitudes, torch.tensor([0, 0.5, 1, 2.5, math.nan])])

    def compare(actual, expected, label):
        torch.testing.assert_close(
            actual[0], expected, rtol=2e-5, atol=1e-6, equal_nan=True, msg=lambda m: label + m
        )

    for name in UNARY:
        batch.add(getattr(aten, name), x)
    for name in ("exp", "sigmoid", "tanh", "erf", "log", "relu", "isinf"):
        batch.add(getattr(aten, name), torch.tensor([math.inf, -math.inf, 1e30, -1e30]))
    batch.add(aten.cos, torch.linspace(0, 130_000, 999))
    batch.add(aten.gelu, x, approximate="tanh")
    for exponent in (2, 3, -0.5, 1.7, -3.0, 0):
        batch.add(aten.pow.Tensor_Scalar, x, exponent)
    batch.check(compare)


def test_broadcasting_and_layouts():
    batch = Batch()
    for left, right in [
        ((), ()),
        ((5,), ()),
        ((3, 8), (8,)),
        ((3, 7), (3, 1)),
        ((2, 1, 5), (3, 1)),
        ((0, 3), (3,)),
        ((513,), (513,)),
    ]:
        batch.add(aten.sub.Tensor, torch.randn(left), torch.randn(right))
    image = torch.randn(2, 3, 4, 5)
    batch.add(aten.mul.Tensor, channels_last(image), image.half())
    batch.add(aten.where.self, image > 0, codes([5]), image)
    batch.add(aten.cat, [image[:, :1], channels_last(image)], 1)
    batch.add(aten.cat, [codes([3, 3]), codes([3, 2]), codes([3, 1])], -1)
    batch.add(aten.constant_pad_nd, image, [1, -2, 0, 3], 7.0)
    batch.add(aten.flip, image, [1, 3])
    batch.add(aten.repeat, image[0], [2, 1, 2, 3])
    batch.check()


def test_integers_and_truth_values():
    batch = Batch()
    a, b = torch.arange(-20, 20), torch.tensor([-7, -2, 1, 3, 9]).view(5, 1)
    for name in [
        "add",
        "sub",
        "mul",
        "remainder",
        "fmod",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
    ]:
        batch.add(getattr(aten, name).Tensor, a, b)
    for mode in ("floor", "trunc"):
        batch.add(aten.div.Tensor_mode, a, b, rounding_mode=mode)
        batch.add(aten.div.Tensor_mode, a * 0.3, b * 0.1, rounding_mode=mode)
    batch.add(aten.mul.Tensor, codes([9]), codes([9]))
    batch.add(aten.logical_and, a, b * 0.5)
    batch.add(aten.logical_not, a)
    batch.add(aten.bitwise_not, a > 0)
    batch.add(aten.bitwise_not, a.byte())
    batch.add(aten.clamp, a, -3, 4.5)
    batch.add(aten.arange.start_step, 9, -4, -2)
    for dtype in (torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float8_e4m3fn):
        x = a * (40.0 if dtype.is_floating_point else 0.7)
        batch.add(aten._to_copy, x, dtype=dtype, expected=x.to(dtype))
    batch.check()


def test_gathers_and_scatters():
    batch, x = Batch(), torch.randn(4, 6, 8)
    rows, columns = torch.tensor([[3], [-1], [0]]), torch.tensor([5, 0])
    for table in (x, x > 0):
        for indices in (
            [rows],
            [None, columns],
            [rows, columns],
            [rows, None, columns],
            [None, None, columns],
        ):
            batch.add(aten.index.Tensor, table, indices)
        batch.add(aten.gather, table, 1, torch.randint(6, [3, 9, 7]))
        batch.add(aten.index_put, table, [None, columns], table[:, :2].flip(0))
        batch.add(aten.index_put, table, [rows[1:], None, columns], table[0, :, 0].clone())
        batch.add(aten.slice_scatter, table, table[:, :, :3].clone(), 2, 1, -1, 2)
    batch.add(aten.index_select, x, 2, columns)
    batch.add(aten.select_scatter, x, x[:, 0].clone(), 1, -2)
    batch.add(aten.scatter.value, x, 0, torch.randint(4, [1, 6, 8]), 2.0)
    batch.check()


@pytest.mark.parametrize(
    ("operator", "args", "cause"),
    [
        (
            aten.index.Tensor,
            (torch.zeros(3, 3), [torch.tensor([0]), torch.tensor([3])]),
            "out of range",
        ),
        (aten.gather, (torch.zeros(3), 0, torch.tensor([-1])), "out of range"),
        (aten.index_put, (torch.zeros(3), [torch.tensor([3])], torch.ones(1)), "out of range"),
        (aten.mul.Tensor, (torch.tensor([2**20]), torch.tensor([2**11])), "does not fit"),
        (aten.remainder.Tensor, (torch.tensor([1]), torch.tensor([0])), "divided by zero"),
    ],
)
def test_bad_data_is_an_error(operator, args, cause):
    with pytest.raises(RuntimeError, match=cause):
        check(operator, *args, expected=torch.zeros(1))


def test_half_precision_results_round_once():
    batch, x = Batch(), torch.randn(9).bfloat16()
    batch.add(aten.div.Tensor, x, x.flip(0))
    batch.check(assert_close)
