"""Operators that are written as others. `./dev suite opinfo` has many more forms of each."""

import itertools
import math

import pytest
import torch
from executorch.exir import to_edge
from torch import randn
from torch.export import Dim
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import vkq
from support.programs import (
    assert_each_node_agrees,
    export,
    kernels,
    load,
    lower,
    lower_folded,
    plans,
)

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 1e-20, 1e30, math.inf, -math.inf, math.nan]


def check(model, *calls, dynamic=None, lowering=lower_folded, tolerance=2e-5):
    """The first call is traced."""
    run = load(lowering(model, calls[0], dynamic))
    for args in calls:
        for i, pair in enumerate(zip(run(*args), tree_leaves(model(*args)), strict=True)):
            torch.testing.assert_close(
                *pair,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda m, i=i: f"{i}: {m}",
            )


def test_elementary_functions():
    x = torch.cat([torch.tensor(SPECIAL), randn(90), randn(100) * 20])
    y = x.roll(3)
    unary = ["atan", "asin", "acos", "asinh", "acosh", "atanh", "exp2", "angle", "signbit"]
    binary = ["hypot", "fmax", "fmin", "copysign"]

    def model(x, y):
        results = [getattr(torch, name)(x) for name in unary]
        return results + [getattr(torch, name)(x, y) for name in binary] + [x.round(decimals=2)]

    check(model, (x, y))


def test_special_functions():
    x = torch.cat([torch.tensor([0.0, 1, 2, -3, 80, math.nan]), randn(60), randn(60) * 9])
    check(lambda x: [x.erfc(), x.erfinv(), x.lgamma(), x.digamma(), x.i0()], (x,), tolerance=1e-4)


def test_order_statistics_of_any_length():
    def model(x):
        rounded = x.round()
        return x.median(1), x.nanmedian(), x.kthvalue(2, 1), rounded.mode(1)[0], x.logcumsumexp(1)

    rows = [{1: Dim("length", min=3, max=40)}]
    check(model, (randn(3, 9),), (randn(3, 40),), (randn(3, 4),), dynamic=rows)


def test_scatters_with_repeated_indices():
    def model(x, rows, values):
        return (
            x.index_add(0, rows, values, alpha=2),
            x.index_put((rows, rows % 3), values[:, 0], accumulate=True),
            x.index_reduce(0, rows, values, "amax", include_self=False),
            x.index_put((x > 0,), torch.tensor(7.0)),
            x.masked_scatter(x > 0.5, values),
        )

    calls = [(randn(5, 3), torch.randint(5, (n,)), randn(n, 3)) for n in (9, 30)]
    count = Dim("count", min=6, max=32)
    check(model, *calls, dynamic=[None, {0: count}, {0: count}])


@pytest.mark.parametrize("lowering", [lower, lower_folded])
def test_as_strided_reads_the_storage_behind_a_view(lowering):
    def model(x):
        y = (x.T + 1)[1:]
        return y.as_strided((2, 3), (1, 2)) * 2, x.unfold(1, 3, 2) + 1, x.diagonal(1) + 1

    check(model, (randn(4, 7),), lowering=lowering)


def test_resampling():
    def model(x, grid, volume):
        modes = [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection")]
        return [
            *(functional.grid_sample(x, grid, *mode, align_corners=False) for mode in modes),
            functional.interpolate(x, (9, 4), mode="bicubic"),
            functional.interpolate(x, (3, 4), mode="bilinear", antialias=True),
            functional.interpolate(volume, scale_factor=1.5, mode="trilinear"),
        ]

    check(model, (randn(2, 3, 7, 9), randn(2, 4, 5, 2), randn(1, 2, 3, 4, 5)))


def test_pools_and_instance_norm_at_any_size():
    def model(x):
        return (
            functional.max_pool2d(x.round(), 3, 2, 1, ceil_mode=True, return_indices=True),
            functional.adaptive_max_pool2d(x, (3, 2), return_indices=True),
            functional.instance_norm(functional.pad(x, [1] * 4, mode="reflect")),
        )

    sizes = [{2: Dim.DYNAMIC(min=6, max=20), 3: Dim.DYNAMIC(min=6, max=20)}]
    check(model, (randn(2, 3, 9, 12),), (randn(2, 3, 20, 7),), dynamic=sizes)


@torch.no_grad()
def test_volumes():
    layers = [
        torch.nn.Conv3d(4, 6, 3, (2, 1, 1), 1, groups=2),
        torch.nn.ConvTranspose3d(6, 3, 2, 2),
    ]
    model = torch.nn.Sequential(*layers, torch.nn.MaxPool3d(2, 1), torch.nn.AvgPool3d(3, 2, 1))
    check(model, (randn(2, 4, 5, 6, 4),))
    frames = ({2: Dim.DYNAMIC(min=5, max=20)},)
    video = torch.nn.Sequential(layers[0], torch.nn.AvgPool3d(2))
    check(video, (randn(1, 4, 9, 6, 4),), (randn(1, 4, 20, 6, 4),), dynamic=frames)


@torch.no_grad()
def test_a_quantized_3d_convolution_keeps_its_codes():
    qd, codes = torch.ops.quantized_decomposed, torch.randint(-99, 99, (8, 4, 3, 3, 3)).char()

    def model(x, codes, scales):
        weight = qd.dequantize_per_channel(codes, scales, None, 0, -128, 127, torch.int8)
        return functional.conv3d(x, weight)

    x = randn(1, 4, 5, 5, 5)
    program = export(model, [x], codes=codes, scales=torch.rand(8))
    assert "dequantize" not in kernels(lower_folded(program))
    assert_each_node_agrees(program, x)


@pytest.mark.parametrize("n", [1024, 521])  # split in two, and prime
def test_long_fourier_transforms(n):
    def model(x):
        spectrum = torch.fft.rfft(x, norm="ortho")
        return spectrum, torch.fft.irfft(spectrum * spectrum.conj(), n)

    check(model, (randn(2, n),), tolerance=1e-4)


def test_transforms_of_vectors_and_products_of_spectra():
    def model(x, weights):
        spectrum = torch.fft.fft(x)
        return spectrum, spectrum.view(4, 4) @ torch.view_as_complex(weights)

    check(model, (randn(16), randn(4, 3, 2)))


def test_ldexp_past_the_range_of_its_power():
    x, exponents = torch.tensor([1e-30, 0, 1e30, 3, 3]), torch.tensor([150, 130, -160, 5, -999])
    (actual,) = load(lower_folded(lambda *a: torch.ldexp(*a), (x, exponents)))(x, exponents)
    assert torch.equal(actual, torch.ldexp(x.double(), exponents).float())


def test_functions_of_complex_tensors():
    unary = ["sqrt", "rsqrt", "reciprocal", "sin", "cos", "tan", "sinh", "cosh", "tanh", "log2"]

    def model(z):
        powers = z**2, z**-3, z**0, z**0.5, z**1.5, z**z, 2**z, z ** (1 + 1j)
        comparisons = z == z.flip(0), z != z[0], z == 1j, z.isnan()
        functions = [getattr(torch, name)(z) for name in unary]
        return powers, comparisons, z.prod(), z.prod(0), z.prod(1, keepdim=True), functions

    z = randn(3, 7, dtype=torch.complex64)
    z[1, :3] = torch.tensor([1j, -4, complex(-4, -0.0)])
    check(model, (z,))
    check(lambda x: (torch.fft.rfft(x) ** 2).sqrt().sin().real, (randn(8),), lowering=lower)


def test_complex_values_that_overflow_or_are_infinite():
    def model(z):
        parts = z[:4].new_ones(4) / z[:4], 1 / z[:3], z[4:].exp(), z.sqrt(), z[3:5] ** 2.5
        return [torch.view_as_real(each) for each in parts]

    inf = math.inf
    values = [inf, complex(0, inf), 1e30 + 1e30j, 0, 100, complex(-inf, 1), 89 + 1.5j]
    check(model, (torch.tensor(values, dtype=torch.complex64),))


@pytest.mark.parametrize("axes", [2, 3])
def test_grid_sample_at_coordinates_that_are_not_finite(axes):
    def model(x, grid):
        modes = ["bilinear", "nearest", "bicubic"][: 5 - axes]
        settings = itertools.product(modes, ["zeros", "border", "reflection"])
        return [functional.grid_sample(x, grid, *each, align_corners=False) for each in settings]

    grid = torch.full([5, axes], 0.1)
    grid[0, 0] = grid[1, 1] = grid[2] = math.nan
    grid[3, 0], grid[4, 0] = math.inf, -math.inf
    check(model, (randn(1, 2, *[3] * axes), grid.view(1, *[1] * (axes - 1), 5, axes)))


def test_distances_store_no_differences():
    def model(x, y):
        return [torch.cdist(x, y, p) for p in (0, 1, 1.5, 2, math.inf)]

    rows = [{1: Dim("rows", max=20)}, None]
    y = randn(3, 1, 7, 5).round()
    check(model, (randn(2, 6, 5).round(), y), (randn(2, 1, 5), y), dynamic=rows)
    x = randn(300, 128)
    edge = lower_folded(lambda x: torch.cdist(x, x, p=1), [x])
    assert kernels(edge) == ["distances"]
    assert sum(plans(edge)[0]["arenas"]) < 1e6
    torch.testing.assert_close(load(edge)(x)[0], torch.cdist(x, x, p=1))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_resizing_an_image_of_dynamic_size(dtype):
    def model(x):
        settings = itertools.product(["bilinear", "bicubic"], [False, True])
        return [functional.interpolate(x, (2, 6), mode=m, antialias=a) for m, a in settings]

    sizes = [{2: Dim("height", min=2, max=40), 3: Dim("width", min=2, max=40)}]
    images = [torch.randint(256, [1, 3, *size]).to(dtype) for size in ([9, 7], [40, 40], [2, 3])]
    run = load(lower_folded(model, images[:1], sizes))
    for each in run(torch.full([1, 3, 5, 5], 100, dtype=dtype)):
        assert each.float().round().unique().tolist() == [100]
    # Eager has its weights for bytes in fixed point, so a sum next to a tie may round otherwise.
    tolerance = 1 if dtype == torch.uint8 else 2e-3
    for x in images:
        torch.testing.assert_close(run(x), model(x), rtol=0, atol=tolerance)


def test_complex_tensors_cross_the_boundary():
    def model(z):
        return torch.fft.ifft2(z) / (z + 3j), (z * 2).mT.abs().sum(1)

    z = randn(3, 4, 6, dtype=torch.complex64)
    check(model, (z,), lowering=lower)
    assert_each_node_agrees(export(model, [z]), z)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float32])  # whose CPU kernel would fail
def test_a_decomposition_that_depends_on_a_dynamic_size_is_refused(dtype):
    z = randn(8, dtype=dtype)
    program = export(lambda z: torch.fft.fft(z), [z], [{0: Dim.DYNAMIC(min=4, max=64)}])
    with pytest.raises(RuntimeError, match="length must be static"):
        vkq.export(program)


def test_operators_outside_core_aten_need_no_exception_list():
    def model(x, whole):
        return x.cumprod(1), x.kthvalue(2), torch.searchsorted(x.sort()[0], x), whole << 2

    check(model, (randn(3, 9), torch.arange(5)), lowering=lower)


def test_a_size_that_depends_on_the_data_stays_on_the_cpu():
    x = randn(9)
    pte = vkq.export(export(lambda x: (x * 2).masked_select(x > 0), [x]))
    (plan,) = pte.executorch_program.execution_plan
    assert plan.delegates
    assert "aten::masked_select" in [each.name for each in plan.operators]
    assert torch.equal(load(pte.buffer)(x)[0], x[x > 0] * 2)


def test_nonzero_on_the_cpu_gives_a_row_for_each_place():
    x = randn(3, 4, 5).relu()
    pte = vkq.export(export(lambda x: (x * 2).nonzero(), [x]))
    assert torch.equal(load(pte.buffer)(x)[0], x.nonzero())


def test_a_method_may_return_a_named_tuple():
    x = randn(3, 9)
    edge = lower(lambda x: x.topk(2), [x])
    torch.testing.assert_close(load(edge)(x), list(x.topk(2)))
    edge = to_edge(export(lambda x: x.topk(2), [x])).to_backend(vkq.VkqPartitioner())
    torch.testing.assert_close(load(edge)(x), list(x.topk(2)))


def test_remainders_shifts_and_bits():
    def model(x, y, whole):
        shifts = whole.abs() % 8
        floats = x.fmod(y), x.remainder(y), x.atan2(y), x.nextafter(y), x.frexp()
        return floats, whole << shifts, whole >> shifts

    x = torch.cat([torch.tensor([0.0, -0.0, 6, -6, math.inf, math.nan]), randn(60) * 50])
    y = torch.cat([torch.tensor([-1.0, -1, 3, 3, 2, 1]), randn(60)])
    check(model, (x, y, torch.randint(-999, 999, (66,))))


def test_running_products_and_extremes():
    def model(x):
        return (1 + x / 99).cumprod(1), x.round().cummax(1), x.round().cummin(0)

    lengths = [{1: Dim("length", max=900)}]
    check(model, (randn(3, 9),), (randn(3, 900),), dynamic=lengths)


@pytest.mark.parametrize("padding", [None, 0])
def test_bags_with_indices_past_the_last_offset(padding):
    def model(table, rows, starts):
        keywords = {"include_last_offset": True, "padding_idx": padding}
        modes = ("sum", "mean", "max")
        return [functional.embedding_bag(rows, table, starts, mode=m, **keywords) for m in modes]

    check(model, (randn(9, 6), torch.randint(9, (12,)), torch.tensor([0, 3, 7])))


def test_bags_of_floats():
    def model(table, rows, starts, weights):
        bags = [functional.embedding_bag(rows, table, starts, mode=m) for m in ("mean", "max")]
        weighed = functional.embedding_bag(
            rows, table, starts, mode="sum", per_sample_weights=weights
        )
        return *bags, weighed

    check(model, (randn(9, 6), torch.randint(9, (12,)), torch.tensor([0, 3, 3, 10]), randn(12)))
