"""A call that eager refuses by an assertion fails on the device too."""

import pytest
import torch
from torch.export import Dim
from torch.nn.functional import one_hot

from support.programs import load, lower, lower_folded
from support.reference import assert_same

routes = pytest.mark.parametrize("route", [lower, lower_folded])


@routes
def test_one_hot_of_a_class_that_is_not_there(route):
    classes = torch.tensor([1, 7, 0])
    run = load(route(lambda x: one_hot(x, 8), [classes], [{0: Dim("n", max=9)}]))
    assert_same(run(classes), [one_hot(classes, 8)])
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        run(torch.tensor([1, 9]))
    with pytest.raises(RuntimeError, match="non-negative"):
        run(torch.tensor([-1, 2]))


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        torch._assert_async((x > 0).all(), "an amount {x} must be positive")
        result = self.total.add_(x) * 2
        torch._assert_async(result.isfinite().all())
        return result


@routes
def test_a_failed_assertion_leaves_the_state(route):
    run = load(route(Total(), [torch.ones(2)]))
    run(torch.ones(2))
    with pytest.raises(RuntimeError, match=r"an amount \{x\} must be positive"):
        run(torch.tensor([5.0, -1.0]))
    assert_same(run(torch.ones(2)), [torch.full([2], 4.0)])
    with pytest.raises(RuntimeError, match="an assertion has failed"):
        run(torch.full([2], torch.inf))


def test_an_assertion_beside_an_empty_tensor():
    def model(x, empty):
        torch._assert_async((x > 0).all(), "must be positive")
        return torch.cat([x, empty])

    x, empty = torch.ones(2), torch.ones(0)
    with pytest.raises(RuntimeError, match="must be positive"):
        load(lower_folded(model, [x, empty]))(-x, empty)


@routes
def test_an_assertion_on_a_computed_number(route):
    def doubled(x):
        torch._check(x.max().item() <= 9)
        return x * 2

    x = torch.arange(4)
    run = load(route(doubled, [x]))
    assert_same(run(x), [x * 2])
    with pytest.raises(RuntimeError, match="<= 9"):
        run(x * 4)
