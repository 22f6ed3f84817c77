"""int64 and fp64, which the device holds in 32 bits: eager's answer, or an error."""

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim

from support.programs import cpu_operators, export, load, lower, lower_folded
from support.reference import assert_close, assert_same
from vkq import VkqPartitioner


def test_a_range_past_int32_stays_on_the_cpu():
    def model(x):
        return torch.arange(0, 2**32 - 1, 2**30), x + 1

    x = torch.zeros(3)
    edge = to_edge_transform_and_lower(export(model, [x]), partitioner=[VkqPartitioner()])
    assert cpu_operators(edge) == ["aten.arange.start_step"]
    assert_same(load(edge)(x), model(x))


def test_a_size_that_outgrows_int32_fails_the_call():
    def model(x):
        return x / (x.shape[0] * 500_000_000)

    run = load(lower(model, [torch.ones(3)], [{0: Dim("n", max=8)}]))
    assert_same(run(torch.ones(4)), model(torch.ones(4)))
    with pytest.raises(RuntimeError, match="int32"):
        run(torch.ones(5))


def test_arithmetic_on_masks_beyond_fp32():
    least = torch.finfo(torch.float64).min

    def model(x, hidden):
        mask = hidden.double()
        scores = x + mask * least, x + mask * -1e300 - mask * 1e300, (x + mask * -1e300) / 0.5
        return [each.softmax(-1) for each in scores] + [x / (1 - mask), x + mask.log()]

    x, hidden = torch.randn(2, 4).double(), torch.tensor([[True] * 4, [True, False] * 2])
    assert_close(load(lower(model, [x, hidden]))(x, hidden), model(x, hidden))


def test_a_row_that_is_wholly_masked_with_the_least_double():
    least = torch.finfo(torch.float64).min

    def model(x, bias, hidden, constant):
        scores = x.masked_fill(hidden, least), x + bias, x + constant
        return [each.softmax(-1) for each in scores]

    x, hidden = torch.randn(2, 4).double(), torch.tensor([[True] * 4, [True, False] * 2])
    bias = torch.zeros_like(x).masked_fill(hidden, least)
    run = load(lower(model, [x, bias, hidden], constant=bias.clone()))
    assert_close(run(x, bias, hidden), model(x, bias, hidden, bias))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x * 1e40 / 1e30,
        lambda x: (x * 1e30 * 1e30 / 1e30).softmax(0),
        lambda x: x * 1e30 * 1e30 - x * 1e29 * 1e30,
        lambda x: (x * 1e20 * 1e20).log(),
        lambda x: x * 1e30 * 1e30,
        lambda x: ((x * 1e20) ** 2).sqrt(),
        lambda x: (x + 100).exp().log(),
        lambda x: (x * 1e25).norm(),
        lambda x: (x * 1e25).prod().log(),
        lambda x: (x * 1.5e38).sum() / 1e10,
        lambda x: (x * 1.5e38).mean(),
        lambda x: x.index_add(0, torch.tensor([0, 0]), x * 1.5e38).log(),
        lambda x: torch.nn.functional.avg_pool3d(x.view(1, 1, 1, 2) * 1.5e38, (1, 1, 2)),
        lambda x: torch.nn.functional.layer_norm(x * 1e25, [2]),
        lambda x: torch.cdist(x[None] * 1e25, x[None]),
        lambda x: (x * 1.5e38).cumsum(0).log(),
        lambda x: ((x * 1e20)[:, None] @ (x * 1e20)[None]).log(),
    ],
)
def test_a_double_beyond_fp32_fails_the_call_where_its_size_matters(model):
    x = torch.tensor([1.0, 2.0]).double()
    with pytest.raises(RuntimeError, match="fp64 value lies beyond the range of fp32"):
        load(lower_folded(model, [x]))(x)


def test_a_double_that_is_truly_infinite_stays_so():
    def model(x):
        return x.exp(), x**2, x**-1.5, 1 / (1 + (x * 20).exp()), x.clamp(max=5) / (x * 20).exp()

    x = torch.tensor([torch.inf, 0.0, 2.0, 10.0]).double()
    assert_close(load(lower_folded(model, [x]))(x), model(x))


def test_a_sum_of_doubles_may_be_truly_infinite():
    def model(x):
        return x.sum(1), x.cumsum(1), x[1:].mean(), x @ x[1:].T

    x = torch.tensor([[-torch.inf, 1.0], [2.0, 3.0]]).double()
    assert_close(load(lower_folded(model, [x]))(x), model(x))


def test_a_true_infinity_hides_no_overflow_of_another_sum():
    x = torch.tensor([[torch.inf, 1.0], [3e38, 3e38]])
    run = load(lower(lambda x: (x.double().sum(1) / 4).float(), [x]))
    with pytest.raises(RuntimeError, match="beyond the range of fp32"):
        run(x)


def test_an_input_beyond_fp32():
    def model(x, y):
        return x.float(), (x / 8).sigmoid(), x > 0, y.sqrt()

    wide, usual = torch.tensor([[-1e300, 2.0], [3e38, 4.0]], dtype=torch.float64)
    run = load(lower_folded(model, [wide, usual]))
    assert_close(run(wide, usual), model(wide, usual))
    with pytest.raises(RuntimeError, match="sqrt: an fp64 value lies beyond"):
        run(usual, -wide)


def test_a_sum_with_a_number_past_int32_stays_on_the_cpu():
    def model(x):
        return x + 2**40, (x * 2**33).float() + 1

    x = torch.tensor([1, -2])
    edge = to_edge_transform_and_lower(export(model, [x]), partitioner=[VkqPartitioner()])
    assert "aten.add.Tensor" in cpu_operators(edge)
    assert_same(load(edge)(x), model(x))
