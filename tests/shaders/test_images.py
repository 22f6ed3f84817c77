"""matmul.comp as a convolution, depthwise.comp and window.comp."""

import pytest
import torch

from support.kernels import Batch, Const, both, used_kernels
from support.reference import assert_close, assert_within_a_step, channels_last, codes, qd, scales

aten = torch.ops.aten
INT8 = (-128, 127, torch.int8)

# The image, then outputs, kernel, stride, padding, dilation and groups.
CONVOLUTIONS = [
    ((1, 3, 9, 9), 8, 3, 1, 1, 1, 1),
    ((1, 32, 3, 5), 31, 1, 1, 0, 1, 1),
    ((1, 16, 4, 4), 32, 1, 1, 0, 1, 1),
    ((1, 4, 1, 17), 68, 1, 1, 0, 1, 1),
    ((2, 5, 11, 8), 7, 3, 2, 2, 2, 1),
    ((2, 9, 6, 7), 15, 2, 2, 1, 1, 3),
    ((1, 16, 5, 5), 16, 3, 1, 1, 1, 2),
    ((2, 8, 7, 7), 8, 3, 1, 1, 1, 8),
    ((1, 5, 9, 6), 15, 5, 2, 2, 1, 5),
    ((1, 32, 6, 5), 36, 3, 1, 1, 1, 1),
    ((1, 256, 3, 3), 36, 3, 1, 1, 1, 1),  # so deep and so small that phones split K
    ((2, 6, 13), 4, 3, 2, 1, 1, 1),
]


def settings(shape, stride, padding, dilation, groups, transposed=False):
    rank = len(shape) - 2
    extra = [int(transposed and stride > 1)] * rank
    return [stride] * rank, [padding] * rank, [dilation] * rank, transposed, extra, groups


def weight_shape(shape, outputs, size, groups, transposed):
    channels = (shape[1], outputs // groups) if transposed else (outputs, shape[1] // groups)
    return *channels, *[size] * (len(shape) - 2)


def image(batch, shape):
    q = codes(shape)
    return both(
        batch, qd.dequantize_per_tensor, channels_last(q) if q.dim() == 4 else q, 0.02, -37, *INT8
    )


def expect_codes(batch, result, label):
    scale = float(result[1].abs().max()) / 100
    batch.expect(*both(batch, qd.quantize_per_tensor, result, scale, 9, *INT8), label)


@pytest.mark.parametrize("transposed", [False, True])
def test_int8_convolutions_are_within_a_step(transposed, every_path):
    batch = Batch()
    for shape, outputs, size, *rest in CONVOLUTIONS:
        q, axis = codes(weight_shape(shape, outputs, size, rest[-1], transposed)), int(transposed)
        weight = both(
            batch,
            qd.dequantize_per_channel,
            Const(q),
            Const(scales(q.shape[axis])),
            None,
            axis,
            *INT8,
        )
        arguments = (
            image(batch, shape),
            weight,
            Const(torch.randn(outputs)),
            *settings(shape, *rest, transposed),
        )
        expect_codes(
            batch, both(batch, aten.relu, both(batch, aten.convolution, *arguments)), f"{shape}"
        )
    batch.check(assert_within_a_step)
    assert not used_kernels(batch) & {"quantize", "dequantize"}


@pytest.mark.parametrize("constant", [False, True])
def test_float_convolutions(constant):
    batch = Batch()
    for i, (shape, outputs, size, *rest) in enumerate(CONVOLUTIONS):
        transposed = i in (4, 5)
        weight = torch.randn(weight_shape(shape, outputs, size, rest[-1], transposed))
        operands = [Const(t) if constant else t for t in (weight, torch.randn(outputs))]
        batch.add(
            aten.convolution, torch.randn(shape), *operands, *settings(shape, *rest, transposed)
        )
    batch.check(assert_close)


@pytest.mark.parametrize("tuning", ["software", "mobile", "adreno"], indirect=True)
def test_depthwise_rows_around_every_tile_edge(tuning):
    batch = Batch()
    for shape, size, stride, padding, dilation in [
        ((1, 4, 3, 1), [3, 3], [1, 1], [1, 1], [1, 1]),
        ((2, 6, 5, 4), [3, 3], [1, 1], [1, 1], [1, 1]),
        ((1, 9, 4, 5), [3, 3], [1, 1], [4, 4], [1, 1]),
        ((1, 4, 2, 15), [3, 3], [1, 1], [1, 1], [1, 1]),
        ((1, 8, 9, 17), [3, 5], [3, 2], [0, 2], [2, 1]),
        ((1, 4, 2, 13), [1, 7], [1, 1], [0, 0], [1, 1]),
    ]:
        channels = shape[1]
        settings = stride, padding, dilation, False, [0, 0], channels
        weight, bias = torch.randn(channels, 1, *size), Const(torch.randn(channels))
        batch.add(aten.convolution, torch.randn(shape), weight, bias, *settings)
        coded = both(batch, qd.dequantize_per_tensor, Const(codes(weight.shape)), 0.01, 5, *INT8)
        batch.expect(*both(batch, aten.convolution, image(batch, shape), coded, bias, *settings))
    batch.check(assert_close)
    assert used_kernels(batch) & {"depthwise", "window"} == {"depthwise"}


def test_a_depthwise_source_whose_zero_point_is_not_whole():
    batch, q = Batch(), channels_last(codes((1, 4, 5, 5)))
    tables = Const(torch.tensor(0.5)), Const(torch.tensor(2.5))
    x = both(batch, torch.ops.torchao.dequantize_affine, q, [1, 4, 5, 5], *tables, torch.int8)
    arguments = x, Const(torch.ones(4, 1, 3, 3)), None, *settings(q.shape, 1, 1, 1, 4)
    batch.expect(*both(batch, aten.convolution, *arguments))
    batch.check(assert_close)


WINDOWS = [
    (aten.avg_pool2d, [3], [2], [1], True, True),
    (aten.avg_pool2d, [3, 2], [], [1], True, False),
    (aten.avg_pool2d, [2], [1], [0], False, True, 3),
    (aten._adaptive_avg_pool2d, [3, 5]),
    (aten.upsample_nearest2d.vec, None, [2.0, 1.5]),
    (aten.upsample_nearest2d.vec, None, [1.1, 2.1]),
    (aten.upsample_nearest2d.vec, [5, 19], None),
    (aten.upsample_bilinear2d.vec, None, False, [2.0, 1.7]),
    (aten.upsample_bilinear2d.vec, [13, 4], True, None),
    (aten.mean.dim, [2, 3], True),
]


def max_pool(batch, x, *rest):
    lowered, eager = both(batch, aten.max_pool2d_with_indices, x, *rest)
    return lowered[0], eager[0]


def test_float_pooling_and_upsampling(tuning):
    batch, x = Batch(), torch.randn(2, 6, 8, 7)
    for operator, *rest in WINDOWS:
        batch.add(operator, x, *rest)
    for rest in [([3], [2], [1], [1], True), ([2, 3], [], [0], [2, 1], False)]:
        batch.expect(*max_pool(batch, x[0], *rest))
    batch.check(assert_close)


def test_int8_pooling_and_upsampling_read_and_write_codes():
    batch = Batch()
    for operator, *rest in WINDOWS:
        expect_codes(batch, both(batch, operator, image(batch, (2, 8, 8, 7)), *rest), str(operator))
    expect_codes(batch, max_pool(batch, image(batch, (1, 8, 9, 9)), [3], [2], [1]), "max")
    batch.check(assert_within_a_step)
    assert used_kernels(batch) == {"window", "reduce"}


def test_int8_add_mul_and_cat_are_one_kernel():
    batch = Batch()
    for shape in [(1, 144), (7,), (2, 3, 5)]:
        for operator in (aten.add.Tensor, aten.mul.Tensor):
            expect_codes(
                batch, both(batch, operator, image(batch, shape), image(batch, shape)), f"{shape}"
            )
    lowered, eager = zip(image(batch, (1, 4, 3, 3)), image(batch, (1, 3, 3, 3)), strict=True)
    expect_codes(batch, (batch.lower(aten.cat, lowered, 1), torch.cat(eager, 1)), "cat")
    batch.check()
    assert (used_kernels(batch), len(batch.plan.steps)) == ({"pointwise"}, 6 + 2)
