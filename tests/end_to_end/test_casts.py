"""A model that rounds a tensor to a narrow float, and widens it again, gets that rounding."""

from functools import partial

import pytest
import torch
from torch.nn import functional as F
from torchao.quantization import to_nf4

from support.programs import (
    Function,
    assert_each_node_agrees,
    export,
    kernels,
    load,
    lower,
    lower_folded,
    weight_bytes,
)
from support.reference import assert_same, codes, relative_error, scales
from tools.random_graphs.program import decoded

ao = torch.ops.torchao

HALVES = [torch.bfloat16, torch.float16]
# Rounding to fp16 moves a result by 2e-4. A last bit that flips one rounding moves it far less.
TOLERANCE = 3e-5

# Each pattern that a pass fuses, with one of the places where it calls `at`.
PLACES = []


def rounds_at(*places):
    def register(pattern):
        PLACES.extend(pytest.param(pattern, p, id=f"{pattern.__name__}-{p}") for p in places)
        return pattern

    return register


@rounds_at("codes", "weight", "product", "biased")
def linear(at, x, q, s):
    weight = at("weight", at("codes", q.float()) * s)
    return at("biased", at("product", F.linear(x, weight)) + s[:, 0]).relu()


@rounds_at("scales", "weight", "transposed")
def dequantized_linear(at, x, q, s):
    return x @ at("transposed", at("weight", decoded(q, at("scales", s))).T)


@rounds_at("codes")
def wide_codes(at, x, q, s):
    return F.linear(x, at("codes", (q.short() + 1000).float()) * s)


@rounds_at("weight", "result")
def convolution(at, x, q, s):
    weight = at("weight", decoded(q.view(48, 16, 2, 2), s.view(48, 1, 1, 1)))
    return at("result", F.conv2d(x.view(1, 16, 4, -1), weight)) * s.view(48, 1, 1)


@rounds_at("weight")
def depthwise(at, x, q, s):
    weight = at("weight", decoded(q[:16, :9].reshape(16, 1, 3, 3), s[:16].view(16, 1, 1, 1)))
    return F.conv2d(x.view(1, 16, 4, -1), weight, groups=16)


@rounds_at("table", "head", "rows")
def tied_embedding(at, x, q, s):
    rows = F.embedding(x[:, :48].argmax(1), at("table", decoded(q, s)))
    return F.linear(at("rows", rows), at("head", decoded(q, s)))


@rounds_at("squares", "mean", "factor", "normed")
def rms_norm(at, x, q, s):
    factor = torch.rsqrt(at("mean", at("squares", x * x).mean(-1, keepdim=True)) + 1e-3)
    return at("normed", x * at("factor", factor)) * q[0]


@rounds_at("scale", "rows", "weight")
def dynamic_int8(at, x, q, s):
    block = [1, x.shape[1]]
    scale, zero = ao.choose_qparams_affine(x, "ASYMMETRIC", block, torch.int8)
    qparams = block, at("scale", scale), zero, torch.int8
    rows = ao.dequantize_affine(ao.quantize_affine(x, *qparams), *qparams)
    return F.linear(at("rows", rows), at("weight", decoded(q, s)))


@rounds_at("sums")
def integer_product(at, x, q, s):
    return at("sums", torch._int_mm((x * 20).char(), q.T).float()) * x[:, :1]


@pytest.mark.parametrize(("pattern", "place"), PLACES)
def test_no_fusion_skips_a_cast(pattern, place):
    def at(name, tensor):
        return tensor.bfloat16().float() if name == place else tensor

    model = partial(pattern, at)
    x, buffers = torch.randn(6, 64), {"q": codes([48, 64]), "s": scales(48, 1)}
    (actual,) = load(lower_folded(Function(model, **buffers), [x]))(x)
    assert relative_error(actual, model(x, **buffers)) < TOLERANCE


def dequantized_to(dtype, q, s):
    block = [size // count for size, count in zip(q.shape, s.shape, strict=True)]
    return ao.dequantize_affine(q, block, s, None, torch.int8, output_dtype=dtype)


def spread(s):
    return s.repeat_interleave(32, 1)


WEIGHTS = {
    "cast": lambda dtype, q, s: (q * spread(s)).to(dtype),
    "dequantized and cast": lambda dtype, q, s: decoded(q, s).to(dtype),
    "dequantized to it": dequantized_to,
    "scaled in it": lambda dtype, q, s: q.to(dtype) * spread(s).to(dtype),
}


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        *((form, dtype) for form in WEIGHTS for dtype in HALVES),
        ("cast", torch.float8_e4m3fn),
        ("dequantized and cast", torch.float8_e5m2),
    ],
    ids=str,
)
def test_a_rounded_weight_stays_packed(form, dtype):
    def model(x, q, s):
        return F.linear(x, WEIGHTS[form](dtype, q, s).float())

    x, buffers = torch.randn(3, 256), {"q": codes([64, 256], low=-8, high=7), "s": scales(64, 8)}
    edge = lower_folded(Function(model, **buffers), [x])
    assert relative_error(load(edge)(x)[0], model(x, **buffers)) < TOLERANCE
    assert kernels(edge) == ["matmul"]
    assert weight_bytes(edge) < 64 * 256 * 1.1


def test_nf4_of_bfloat16_in_a_float32_model():
    weight = to_nf4(torch.randn(64, 256).bfloat16(), 64, 256)

    def model(x, weight):
        return F.linear(x, weight.get_original_weight().float())

    x = torch.randn(3, 256)
    edge = lower_folded(Function(model, weight=weight), [x])
    assert relative_error(load(edge)(x)[0], model(x, weight)) < TOLERANCE
    assert kernels(edge) == ["matmul"]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_activations_that_are_dequantized_to_half_precision(dtype):
    def model(x, q, s):
        rows = dequantized_to(dtype, x, s[:1]).float()
        return F.linear(rows, decoded(q, s)), rows.sum(1), F.avg_pool2d(rows[None, None], 2)

    x, buffers = codes([6, 64]), {"q": codes([48, 64]), "s": scales(48, 1)}
    actual = load(lower_folded(Function(model, **buffers), [x]))(x)
    for got, wanted in zip(actual, model(x, **buffers), strict=True):
        assert relative_error(got, wanted) < TOLERANCE


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_norm_rounds_before_a_float32_weight(dtype):
    def model(x, weight):
        return (x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-3)).to(dtype) * weight

    x, weight = torch.randn(6, 64), torch.randn(64)
    (actual,) = load(lower_folded(Function(model, weight=weight), [x]))(x)
    assert relative_error(actual, model(x, weight)) < TOLERANCE


@pytest.mark.parametrize("route", [lower, lower_folded])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_half_precision_result_is_rounded_where_it_changes_dtype(dtype, route):
    def model(a, b, wide):
        product = a * b
        return product.float(), product.int(), product * wide, product > wide

    args = (torch.randn(256) * 30).to(dtype), (torch.randn(256) * 30).to(dtype), torch.randn(256)
    assert_same(load(route(model, args))(*args), model(*args))
    assert_each_node_agrees(export(model, args), *args)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_half_precision_result_is_rounded_before_a_step(dtype):
    def model(a, b, in_order):
        product = a * b
        places = torch.bucketize(product, in_order), torch.searchsorted(in_order, product)
        return *places, torch.isin(product, in_order), product.floor(), product.round()

    a, b = (torch.randn(2, 64) * 10).to(dtype)
    args = a, b, (a * b).sort().values
    assert_same(load(lower_folded(model, args))(*args), model(*args))
    assert_each_node_agrees(export(model, args), *args)


@pytest.mark.parametrize("route", [lower, lower_folded])
def test_autocast_rounds_operands_and_results(route):
    def model(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.linear(x, weight)
            attended = F.scaled_dot_product_attention(x[None], x[None], x[None])
        return y, y.float() + 1, attended

    x, weight = torch.randn(6, 64), torch.randn(32, 64)
    actual, expected = load(route(Function(model, weight=weight), [x]))(x), model(x, weight)
    assert [each.dtype for each in actual] == [each.dtype for each in expected]
    # Without the casts, nearly every element would differ. A sum next to a tie still may.
    assert (actual[1] != expected[1]).float().mean() < 0.02
    assert relative_error(actual[2], expected[2]) < 1e-2
