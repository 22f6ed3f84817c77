"""The product kernels, as linear layers and matrix products."""

import pytest
import torch
import torchao.prototype.quantization.codebook_coreml  # noqa: F401

from support.kernels import Batch, Const, both, used_kernels
from support.reference import assert_close, codes, qd, relative_error, scales
from vkq.backend.frontend.lowerings.casts import cast

aten, ao = torch.ops.aten, torch.ops.torchao
INT8 = (-128, 127, torch.int8)


def weight(batch, columns, depth, bits=4, group=None, symmetric=True):
    low, high, block = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, [1, group or depth]
    grid = columns, depth // block[1]
    zeros = None if symmetric else Const(codes(grid, torch.int8, low, high))
    q = codes([columns, depth], torch.int8, low, high)
    return both(
        batch, ao.dequantize_affine, Const(q), block, Const(scales(*grid)), zeros, torch.int8
    )


def dynamic(batch, x):
    block = [1, x.shape[1]]
    source = batch.value(x), x
    chosen = zip(
        *both(batch, ao.choose_qparams_affine, source, "ASYMMETRIC", block, torch.int8), strict=True
    )
    scale, zero = chosen
    q = both(batch, ao.quantize_affine, source, block, scale, zero, torch.int8)
    return both(batch, ao.dequantize_affine, q, block, scale, zero, torch.int8)


def linear(batch, x, matrix, bias=None):
    batch.expect(*both(batch, aten.linear, x, matrix, bias), f"{matrix[1].shape}")


def test_a_codebook_of_bytes_multiplies_as_int8(every_path):
    batch, entries = Batch(), codes([16]).float().view(16, 1, 1)
    decode = torch.ops.vkq.dequantize_scaled_codebook
    for rows, depth, columns in [(1, 544, 33), (9, 64, 4), (70, 96, 132)]:
        stored = codes([columns, depth], torch.uint8, 0, 15)
        tables = Const(entries), Const(scales(columns, depth // 32, 1).half().float())
        x, matrix = (
            torch.randn(rows, depth),
            both(batch, decode, Const(stored), *tables, torch.float32),
        )
        linear(batch, dynamic(batch, x), matrix)
        linear(batch, x, matrix)
    batch.check(assert_close)
    assert all("matmul" in name for name in used_kernels(batch) - {"normalize", "expand_codes"})


def in_superblocks(batch, columns, depth, bits, has_offsets):
    """A weight as llama.cpp's K types have it. Some of the factors are subnormal in fp16."""
    group = 32 if has_offsets else 16

    def scaled(q, block, scale, zero=None):
        return both(batch, ao.dequantize_affine, q, [1, block], scale, zero, torch.int8)

    def two_levels(low, high):
        multiples = codes([columns, depth // group], torch.int8, low, high)
        factors = (torch.rand(columns, depth // 256) * 2e-4 + 1e-7).half().float()
        return scaled(Const(multiples), 256 // group, Const(factors))

    if not has_offsets:
        q = codes([columns, depth], torch.int8, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        return scaled(Const(q), group, two_levels(-128, 127))
    q, scale = codes([columns, depth], torch.int8, 0, 2**bits - 1), two_levels(1, 63)
    return scaled(Const(q), group, scale, both(batch, aten.div.Tensor, two_levels(0, 63), scale))


def test_scales_in_superblocks_stay_packed(every_path):
    batch, weights = Batch(), 0
    for rows, depth, columns, bits in [(1, 768, 33, 4), (27, 512, 68, 4), (9, 256, 37, 6)]:
        x, matrix = torch.randn(rows, depth), in_superblocks(batch, columns, depth, bits, bits == 4)
        linear(batch, dynamic(batch, x), matrix)
        linear(batch, x, matrix)
        weights += depth * -(-columns // 32) * 32 * (4.5 if bits == 4 else 6.5625) / 8
    for table in (matrix, in_superblocks(batch, 37, 512, 5, has_offsets=True)):  # tied, and not
        batch.expect(*both(batch, aten.embedding, table, torch.tensor([36, 0, 5])), "rows")
    batch.check(assert_close)
    assert all("matmul" in name for name in used_kernels(batch) - {"normalize", "lookup"})
    stored = {
        r.storage for s in batch.plan.steps for r in s.regions() if r.storage.data is not None
    }
    untied, column_terms = 64 * 512 * 5.5 / 8, 2500
    assert sum(each.capacity for each in stored) <= weights + untied + column_terms


def test_codes_that_are_off_centre_and_have_no_zero_point(every_path):
    batch = Batch()
    for rows, dtype, low, high in [
        (1, torch.int8, 0, 15),
        (27, torch.int8, -7, 8),
        (3, torch.int8, 0, 1),
        (70, torch.uint8, 0, 255),
    ]:
        q, scale = Const(codes([36, 128], dtype, low, high)), Const(scales(36, 4))
        x, matrix = (
            torch.randn(rows, 128),
            both(batch, ao.dequantize_affine, q, [1, 32], scale, None, dtype),
        )
        linear(batch, x, matrix)
        linear(batch, dynamic(batch, x), matrix)
        batch.expect(*both(batch, aten.embedding, matrix, torch.tensor([35, 0, 5])), "tied rows")
    batch.check(assert_close)


def test_weights_are_rounded_after_their_scales(every_path):
    batch = Batch()
    for rows, depth, columns, bits, group, dtype in [
        (1, 544, 33, 4, 32, torch.bfloat16),
        (70, 96, 132, 4, None, torch.bfloat16),
        (27, 64, 36, 8, 16, torch.half),
    ]:
        device, eager = weight(batch, columns, depth, bits, group, symmetric=bits == 4)
        rounded = cast(batch.graph, cast(batch.graph, device, dtype), torch.float32)
        linear(batch, torch.randn(rows, depth), (rounded, eager.to(dtype).float()))
    batch.check(assert_close)
    assert all("matmul" in name for name in used_kernels(batch))


def test_zero_points_that_are_not_whole_multiply_as_int8(every_path):
    batch = Batch()
    for rows, depth, group in [(1, 96, 32), (25, 128, 32), (3, 44, 44)]:
        grid = 36, depth // group
        tables = Const(scales(*grid)), Const(torch.randn(grid) * 3)
        q = Const(codes([36, depth], torch.int8, -8, 7))
        matrix = both(batch, ao.dequantize_affine, q, [1, group], *tables, torch.int8)
        linear(batch, dynamic(batch, torch.randn(rows, depth)), matrix)
    batch.check(assert_close)
    has_dot_products = every_path not in ("software", "mobile")
    assert bool({"matmul_dot", "matmul_mixed"} & used_kernels(batch)) == has_dot_products


def test_sizes_around_every_tile_edge(every_path):
    batch = Batch()
    for rows, depth, columns in [
        (1, 32, 1),
        (2, 96, 33),
        (3, 544, 31),
        (5, 544, 36),  # an Adreno's thread takes two of these rows
        (8, 64, 36),
        (9, 64, 32),
        (11, 544, 68),  # phones split its K
        (17, 64, 129),
        (70, 96, 132),
    ]:
        x = torch.randn(rows, depth)
        linear(
            batch,
            dynamic(batch, x),
            weight(batch, columns, depth, 4, 32),
            Const(torch.randn(columns)),
        )
        linear(batch, x, weight(batch, columns, depth, 4, 32))
    batch.check(assert_close)
    assert all("matmul" in name for name in used_kernels(batch) - {"normalize"})


@pytest.mark.parametrize("bits", range(2, 9))
@pytest.mark.parametrize("dot", ["0", "1"])
def test_every_width_and_granularity(bits, dot, monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", "mobile")
    monkeypatch.setenv("VKQ_SLOW_FEATURES", dot)
    batch = Batch()
    for depth, group, symmetric in [(192, 64, True), (36, 12, False), (44, None, False)]:
        linear(
            batch,
            dynamic(batch, torch.randn(2, depth)),
            weight(batch, 9, depth, bits, group, symmetric),
        )
    batch.check(assert_close)
    assert "dequantize" not in used_kernels(batch)


def test_a_full_tile_with_zero_points_and_odd_widths(every_path):
    batch, x = Batch(), torch.randn(25, 128)
    for bits, group, symmetric in [(3, 64, False), (8, None, False), (8, 128, True)]:
        linear(batch, dynamic(batch, x), weight(batch, 36, 128, bits, group, symmetric))
    linear(batch, x, weight(batch, 36, 128, 6, 32, symmetric=False))
    batch.check(assert_close)


def test_every_kind_of_weight_in_half_precision(every_path):
    batch, x = Batch("fp16"), torch.randn(25, 64)
    for bits, group, symmetric in [(4, 32, True), (3, 64, False), (8, None, False)]:
        linear(batch, x, weight(batch, 36, 64, bits, group, symmetric))
    batch.add(aten.linear, x, Const(torch.randn(36, 64) * 1e-6), None)
    book = Const(codes([36, 64], torch.int32, 0, 7)), Const(torch.randn(1, 1, 8, 1)), 3, [-1, -1]
    linear(batch, x, both(batch, torch.ops.quant.dequantize_codebook, *book))
    image, window = torch.randn(1, 32, 6, 5), Const(torch.randn(36, 32, 3, 3))
    batch.add(aten.convolution, image, window, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)

    def nearly(actual, expected, label):
        assert relative_error(actual[0], expected) < 2e-3, label

    batch.check(nearly)


def test_other_weight_formats(tuning):
    batch, x = Batch(), torch.randn(3, 24)
    for dtype in (torch.float32, torch.half, torch.bfloat16):
        matrix = torch.randn(37, 23).to(dtype)
        batch.add(aten.linear, x[:, :23].to(dtype), Const(matrix), None)
    for dtype, grid in [(torch.float8_e4m3fn, (10, 1)), (torch.float8_e5m2, (5, 3))]:
        arguments = Const(torch.randn(10, 24).to(dtype)), Const(scales(*grid))
        linear(batch, x, both(batch, ao.dequantize_affine_float8_non_decomposed, *arguments))
    for grid, block in [((1, 1), [-1, -1]), ((5, 4), [2, 6])]:
        arguments = (
            Const(codes([10, 24], torch.int32, 0, 7)),
            Const(torch.randn(*grid, 8, 1)),
            3,
            block,
        )
        linear(
            batch, dynamic(batch, x), both(batch, torch.ops.quant.dequantize_codebook, *arguments)
        )
    batch.add(qd.mixed_linear, x, Const(codes([5, 24])), Const(scales(5, 2)), None)
    batch.add(qd.mixed_mm, x, Const(codes([24, 5])), Const(scales(24)), None)
    batch.check(assert_close)
    assert not any("dequantize" in name for name in used_kernels(batch))


def test_static_and_per_tensor_activations(every_path):
    batch = Batch()
    for dtype, zero in [(torch.int8, -7), (torch.uint8, 140)]:
        q, limits = codes([10, 22], dtype), (torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype)
        linear(
            batch,
            both(batch, qd.dequantize_per_tensor, q, 0.1, zero, *limits),
            weight(batch, 6, 22, 8),
        )
    parameters = scales(1), torch.tensor([140])
    linear(
        batch,
        both(batch, qd.dequantize_per_tensor.tensor, q, *parameters, *limits),
        weight(batch, 6, 22, 8),
    )
    float8 = torch.randn(10, 22).to(torch.float8_e4m3fn), Const(scales(1))
    linear(
        batch,
        both(batch, ao.dequantize_affine_float8_non_decomposed, *float8),
        weight(batch, 6, 22, 8),
    )
    batch.check(assert_close)
    assert "dequantize" not in used_kernels(batch)


def test_field_cases(every_path):
    batch, positive = Batch(), torch.rand(256, 128) + 0.5
    positive[7] *= 100
    for x in (torch.randn(256, 128), positive):
        result, expected = both(
            batch, aten.linear, dynamic(batch, x), weight(batch, 128, 128, 4, 32), None
        )
        batch.expect(result, expected)

    def row_by_row(actual, expected, label):
        assert ((actual[0] - expected).norm(dim=1) / expected.norm(dim=1)).max() < 1e-5

    batch.check(row_by_row)


def test_operands_that_are_not_constant(tuning):
    batch = Batch()
    for count, rows, depth, columns in [(1, 1, 1, 1), (3, 9, 7, 34), (2, 2, 40, 5), (2, 3, 0, 2)]:
        batch.add(aten.bmm, torch.randn(count, rows, depth), torch.randn(count, columns, depth).mT)
    batch.add(
        aten.addmm, torch.randn(5, 6), torch.randn(5, 3), torch.randn(3, 6), beta=0.5, alpha=2
    )
    linear(batch, torch.randn(2, 12), weight(batch, 5, 12, 4, 3))
    batch.check(assert_close)


def test_a_very_deep_layer():
    batch = Batch()
    x = torch.rand(1, 600_000)
    matrix = torch.rand(4, 600_000)
    batch.add(aten.linear, x, Const(matrix), None, expected=x.double() @ matrix.double().T)
    batch.check(
        lambda got, wanted, _: torch.testing.assert_close(
            got[0].double(), wanted, rtol=1e-3, atol=0
        )
    )


def test_each_row_takes_its_own_expert(every_path):
    batch = Batch()
    for rows, depth, columns in [(2, 544, 64), (19, 96, 32), (20, 32, 4), (170, 64, 68)]:
        experts, matrix = torch.randint(5, (rows,)), weight(batch, 5 * columns, depth, group=32)
        experts[experts == 3] = 1  # so that one has no row, and one has several tiles of them
        for x in (torch.randn(rows, depth), dynamic(batch, torch.randn(rows, depth))):
            batch.expect(*both(batch, torch.ops.vkq.expert_linear, x, matrix, experts, columns))
    batch.check(assert_close)
    products = {name for name in used_kernels(batch) if "matmul" in name}
    assert products
    assert all("experts" in name for name in products)
    assert "group_rows" in used_kernels(batch)
    assert "dequantize" not in used_kernels(batch)
