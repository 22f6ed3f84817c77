"""Dynamic sizes and tensors larger than one binding."""

import pytest
import torch
from torch.export import Dim

import vkq
from support.programs import load, lower, lower_folded
from support.reference import (
    assert_close,
    assert_same,
    channels_last,
    codes,
    qd,
    reference,
    scales,
    zeros,
)

INT8 = (-128, 127, torch.int8)


def run_as_traced(operator, *args):
    """Eager would work in fp64, since the chosen scales are fp64."""
    return operator(*args) if torch.compiler.is_exporting() else reference(operator, *args)


def tokens_and_channels(x, scale, zero):
    token_scale, token_zero = qd.choose_qparams_per_token_asymmetric(x, torch.int8)
    q = run_as_traced(qd.quantize_per_token, x, token_scale, token_zero, *INT8)
    return (
        token_scale,
        qd.dequantize_per_token(q, token_scale, token_zero, *INT8, torch.float32),
        qd.quantize_per_channel(x, scale, zero, -1, *INT8),
        *qd.choose_qparams.tensor(x, -128, 127, 1e-9, torch.int8),
    )


def arguments(rows, columns):
    return torch.randn(rows, columns), scales(columns), zeros(columns)


@pytest.fixture(scope="module")
def dynamic_program():
    rows, columns = Dim("rows", max=512), Dim("columns", max=20_000)
    dynamic = [{0: rows, 1: columns}, {0: columns}, {0: columns}]
    return lower(tokens_and_channels, arguments(64, 64), dynamic).to_executorch().buffer


def test_sizes_change_from_call_to_call(dynamic_program, tuning, memory):
    run = load(dynamic_program)
    for shape in [(8, 8), (512, 33), (1, 1), (8, 8), (8, 8), (7, 31), (3, 20_000), (5, 3), (2, 16)]:
        inputs = arguments(*shape)
        assert_same(run(*inputs), tokens_and_channels(*inputs), str(shape))


def test_an_empty_tensor_has_no_range(dynamic_program):
    with pytest.raises(RuntimeError):
        load(dynamic_program)(*arguments(0, 8))
    assert "an empty tensor has no range" in vkq.last_error()


def test_sizes_outside_their_bounds_are_errors_and_the_next_call_works():
    def model(x, y):
        return [qd.quantize_per_tensor(each, 0.1, 0, *INT8) for each in (x, y)]

    rows, columns = Dim("rows", max=8), Dim("columns", min=4, max=8)
    dynamic = [{0: rows, 1: columns}, {0: rows}]
    run = load(lower(model, [torch.randn(4, 5), torch.randn(4, 6)], dynamic))
    for x, y, cause in [
        ((32, 2), (2, 6), "has size 2, but must be 32"),
        ((12, 4), (12, 4), "must be 6, as exported"),
        ((8, 8), (2, 6), "has size 2, but must be 8 to match"),
        ((2, 9), (2, 6), "is 9, outside its exported bounds of 4 to 8"),
        ((2, 3), (2, 6), "is 3, outside its exported bounds of 4 to 8"),
        ((9, 8), (9, 6), "outside its exported shape or bound"),
    ]:
        with pytest.raises(RuntimeError):
            run(torch.randn(x), torch.randn(y))
        assert cause in vkq.last_error()
        for size in (0, 8):
            good = torch.randn(size, 4), torch.randn(size, 6)
            assert_same(run(*good), model(*good))
            assert vkq.last_error() is None


def test_derived_dimensions_and_dynamic_channels_last():
    def model(q, scale, image):
        return (
            qd.dequantize_per_channel_group(q, scale, None, *INT8, 8, torch.float32),
            qd.choose_qparams_per_token_asymmetric(image, torch.int8),
        )

    def inputs(groups, height):
        return (
            codes([3, groups * 8]),
            scales(3, groups),
            channels_last(torch.randn(2, 3, height, 5)),
        )

    groups = Dim("groups", max=10)
    dynamic = [{1: 8 * groups}, {1: groups}, {2: Dim("height", max=9)}]
    run = load(lower(model, inputs(4, 4), dynamic))
    for sizes in [(10, 9), (2, 2)]:
        given = inputs(*sizes)
        assert_same(run(*given), model(*given))
    with pytest.raises(RuntimeError):
        run(given[0], scales(3, 5), given[2])
    assert "the other inputs make it 40" in vkq.last_error()


def test_tensors_over_128_mib():
    rows, columns = 8_211, 4_099
    run = load(
        lower(tokens_and_channels, arguments(4, columns), [{0: Dim("rows", max=rows)}, None, None])
    )
    for size in (rows, 2_100):
        inputs = arguments(size, columns)
        inputs[0][-1, -1] = 99
        assert_same(run(*inputs), tokens_and_channels(*inputs))


def test_parameters_and_a_change_of_layout_over_128_mib():
    def model(image):
        scale, zero = qd.choose_qparams_per_token_asymmetric(image, torch.int8)
        return run_as_traced(qd.quantize_per_token, image, scale, zero, *INT8)

    for x in [torch.randn(2**25 + 5_000, 1), channels_last(torch.randn(1, 3, 2_801, 4_001))]:
        assert torch.equal(load(lower(model, [x]))(x)[0], model(x))


def test_a_reduction_of_a_transposed_view_over_128_mib():
    def model(x):
        return x.transpose(1, 2).mean(-1)

    x = torch.rand(1, 9000, 4096)
    assert_close(load(lower(model, [x]))(x), model(x))


def test_a_constant_zero_point_broadcasts_over_a_dynamic_dimension():
    def model(q, scale, zero):
        return qd.dequantize_per_token(q, scale, zero, *INT8, torch.float32)

    args, zero, batch = [codes([4, 6, 8]), scales(4, 6, 1)], zeros(6, 1), {0: Dim("batch", max=9)}
    assert_same(load(lower(model, args, [batch, batch], zero=zero))(*args), model(*args, zero))


def test_a_product_whose_weight_or_result_is_over_128_mib():
    def model(x, y, wide, deep):
        return torch.nn.functional.linear(x, wide).relu(), torch.nn.functional.linear(y, deep)

    # Whole numbers, so that every sum is exact.
    args = [codes([700, 8]).float(), codes([1, 1024], low=-8, high=7).float()]
    buffers = {"wide": codes([49_152, 8]).float(), "deep": codes([33_001, 1024]).float()}
    run = load(lower(model, args, [{0: Dim("rows", max=700)}, None], **buffers))
    for rows in (700, 3):
        results, expected = run(args[0][:rows], args[1]), model(args[0][:rows], args[1], **buffers)
        assert all(map(torch.equal, results, expected))


def test_a_power_of_a_size():
    def squares(x):
        return torch.arange(x.shape[0] ** 2) + x.sum()

    run = load(lower(squares, [torch.arange(3)], [{0: Dim("n", max=8)}]))
    assert_same(run(torch.arange(5)), [squares(torch.arange(5))])


def test_a_computed_size_of_one_broadcasts():
    def biased(x):
        return x + torch.arange(4.0)[None][max(0, 1 - x.shape[0]) :]

    run = load(lower_folded(biased, [torch.randn(3, 4)], [{0: Dim("n", max=8)}]))
    x = torch.randn(5, 4)
    assert_same(run(x), [biased(x)])
