import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass
from support.reference import codes, qd
from vkq.backend.fusion.requantization import shorten_requantization

INT8 = (-128, 127, torch.int8)


def after_a_product(function, other, scale=0.5, reads_codes=True):
    """Its scales are powers of two, so every sum is exact, and many results are ties."""

    def model(x, other, weight):
        x = qd.dequantize_per_tensor(x, 0.25, 3, *INT8) if reads_codes else x
        y = F.linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8))
        return qd.quantize_per_tensor(function(y, other), scale, 9, *INT8)

    x, weight = codes([16, 8], low=-30, high=30), codes([12, 8], low=-8, high=7)
    x = x if reads_codes else x.float()
    return try_pass(shorten_requantization, model, x, other, weight=weight)


def round_trip(y, scale):
    return qd.dequantize_per_tensor(qd.quantize_per_tensor(y, scale, -4, *INT8), scale, -4, *INT8)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda y, _: y, id="nothing"),
        pytest.param(lambda y, _: y.relu(), id="relu"),
        pytest.param(lambda y, _: y.clamp(-1.25, 6.25), id="bounds on ties"),
        pytest.param(lambda y, _: y.clamp(max=-500), id="a bound past the codes"),
        pytest.param(lambda y, _: round_trip(y, 0.5).clamp(0, 6), id="the same scale again"),
        pytest.param(lambda y, _: round_trip(y, 0.125).clamp(0, 6), id="another scale"),
        pytest.param(
            lambda y, other: (y + qd.dequantize_per_tensor(other, 0.125, -7, *INT8)).relu(),
            id="a residual",
        ),
    ],
)
def test_the_codes_stay_the_same(function):
    assert after_a_product(function, codes([16, 12])).changed


def test_what_may_be_nan_keeps_its_formula():
    floats = torch.tensor([torch.nan, 1.0, -2.0]).repeat(16, 4)
    assert not after_a_product(lambda y, other: (y + other).relu(), floats).changed
    assert not after_a_product(lambda y, _: y.sqrt(), floats).changed
    assert not after_a_product(lambda y, _: y.relu(), floats, reads_codes=False).changed


def test_a_formula_that_would_get_too_many_literals_stays():
    def many_round_trips(y, _):
        for step in range(5):
            parameters = 2.0 ** (step - 3), 2 * step - 5, *INT8
            y = qd.dequantize_per_tensor(qd.quantize_per_tensor(y, *parameters), *parameters)
        return y

    after_a_product(many_round_trips, codes([16, 12]))  # which asserts eager's answer


def test_shared_parts_are_visited_once():
    def doubled(y, _):
        for _ in range(20):
            y = y + y
        return y

    assert after_a_product(doubled, codes([16, 12]), scale=2.0**20).changed


def test_float8_codes_may_be_nan():
    def model(x, weight):
        x = torch.ops.torchao.dequantize_affine_float8_non_decomposed(x, torch.tensor([0.5]))
        y = F.linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8))
        return qd.quantize_per_tensor(y, 0.5, 9, *INT8)

    x = torch.tensor([[1.0, torch.nan] * 4, [2.0] * 8]).to(torch.float8_e4m3fn)
    assert not try_pass(shorten_requantization, model, x, weight=codes([4, 8])).changed
