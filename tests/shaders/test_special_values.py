"""Results that eager gives exactly, and the ends of each type's range."""

import itertools
import math

import pytest
import torch

from support.kernels import Batch, Const, both, check
from support.reference import assert_close, codes

aten = torch.ops.aten
INT32_MIN = -(2**31)
SPECIAL = torch.tensor([0, 0.5, 1, 2, 2.5, 3, 1e-30, 1e30, math.inf])
SPECIAL = torch.cat([SPECIAL, -SPECIAL, torch.tensor([math.nan])])


def within_ulps(count):
    def compare(actual, expected, label):
        torch.testing.assert_close(
            actual[0],
            expected.float(),
            rtol=count * 2.0**-23,
            atol=1e-37,
            equal_nan=True,
            msg=lambda text: f"{label}: {text}",
        )

    return compare


def test_whole_powers_and_their_logarithms_are_exact():
    batch = Batch()
    for base, count in [(2.0, 100), (10.0, 11), (3.0, 16), (-5.0, 11)]:
        exponents, powers = torch.arange(count).float(), [base**e for e in range(count)]
        batch.add(aten.pow.Scalar, base, exponents, expected=torch.tensor(powers))
    # Eager is no reference here: on AMD's processors, its square roots are often an ULP off.
    whole, exponents = torch.arange(4000), torch.arange(-120, 120)
    batch.add(aten.pow.Tensor_Scalar, whole[:27].float(), 5, expected=whole[:27] ** 5)
    batch.add(aten.log2, torch.tensor([2.0**e for e in exponents.tolist()]), expected=exponents)
    batch.add(aten.log10, (10 ** whole[:11]).float(), expected=whole[:11])
    batch.add(aten.sqrt, (whole * whole).float(), expected=whole)
    batch.check()


def test_quotients_are_correctly_rounded():
    batch, whole = Batch(), torch.arange(1.0, 300)
    batch.add(aten.div.Tensor, whole[:, None] * whole, whole)
    batch.add(aten.div.Tensor, torch.randn(4000), torch.randn(4000))
    batch.add(aten.div.Tensor, whole * 41, 41.0, expected=whole)
    batch.add(aten.reciprocal, torch.randn(4000))
    batch.add(aten.mean.dim, whole[:, None].repeat(1, 41), [1], expected=whole)
    batch.add(aten.avg_pool2d, whole.view(1, -1, 1, 1).repeat(1, 1, 7, 7), [7, 7])
    batch.check()


def test_every_pair_of_special_values():
    batch, x, y = Batch(), SPECIAL[:, None], SPECIAL
    batch.add(aten.pow.Tensor_Tensor, x, y)
    batch.add(aten.div.Tensor, x, y)
    for mode in ("floor", "trunc"):
        batch.add(aten.div.Tensor_mode, x, y, rounding_mode=mode)
    for operator in (aten.maximum, aten.minimum):
        batch.add(operator, x, y)
    for name in ("sqrt", "rsqrt", "log", "log2", "log10", "reciprocal", "sin", "cos"):
        batch.add(getattr(aten, name), SPECIAL)
    batch.check(within_ulps(4))


def test_powers_and_logarithms_are_within_an_ulp():
    batch, x, y = Batch(), torch.logspace(-6, 6, 4000), torch.randn(4000) * 1.5
    batch.add(aten.pow.Tensor_Tensor, x, y, expected=x.double() ** y.double())
    batch.add(aten.log, x, expected=x.double().log())
    batch.check(within_ulps(1))


def test_sines_of_large_angles():
    batch, x = Batch(), torch.cat([torch.logspace(4, 38, 2000), torch.tensor([1.7e9, -1.7e9])])
    batch.add(aten.sin, x, expected=x.double().sin())
    batch.add(aten.cos, -x, expected=x.double().cos())
    batch.check(assert_close)


def test_operands_are_narrowed_before_they_are_used():
    batch = Batch()
    for dtype, number in itertools.product(
        (torch.int8, torch.uint8, torch.int16), (200, -1, 70000)
    ):
        x = torch.arange(-128, 256).to(dtype)
        batch.add(aten.eq.Scalar, x, number)
        batch.add(aten.lt.Scalar, x, number)
        batch.add(aten.maximum, x, torch.tensor(number))
        batch.add(aten.minimum, x, Const(torch.tensor(number)))
        batch.add(aten.div.Tensor_mode, x, torch.tensor(number), rounding_mode="floor")
    batch.check()


@pytest.mark.parametrize(
    ("operator", "others", "options"),
    [
        (aten.neg, [], {}),
        (aten.abs, [], {}),
        (aten.div.Tensor_mode, [-1], {"rounding_mode": "floor"}),
        (aten.div.Tensor_mode, [torch.tensor([-1])], {"rounding_mode": "trunc"}),
    ],
)
def test_the_least_int64_has_no_opposite_on_the_device(operator, others, options):
    check(operator, torch.tensor([INT32_MIN + 1]), *others, **options)
    with pytest.raises(RuntimeError, match="does not fit"):
        check(operator, torch.tensor([INT32_MIN]), *others, **options)


@pytest.mark.parametrize(("bits", "depth"), [(4, 300), (3, 48)])
def test_a_product_reads_no_codebook_past_the_last(bits, depth, tuning):
    import torchao.prototype.quantization.codebook_coreml  # noqa: F401

    batch, entries = Batch(), 2**bits
    indices = Const(codes([8, depth], torch.int32, 0, entries - 1))
    books = Const(torch.randn(1, depth // 12, entries, 1))
    weight = both(batch, torch.ops.quant.dequantize_codebook, indices, books, bits, [-1, 12])
    batch.expect(*both(batch, aten.linear, torch.randn(2, depth), weight, None))
    batch.check(assert_close)
