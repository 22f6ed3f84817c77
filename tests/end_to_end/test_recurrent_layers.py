"""LSTM, GRU and plain RNN run as kernels, for any length."""

import pytest
import torch
from torch import nn, randn
from torch.export import Dim

import vkq
from support.programs import (
    assert_each_node_agrees,
    export,
    kernels,
    load,
    lower,
    lower_folded,
    weight_bytes,
)
from vkq import recipes
from vkq.backend.emission.families import recurrent_layer

pytestmark = pytest.mark.usefixtures("no_gradients")


def assert_agrees(run, model, *args):
    flat = torch.utils._pytree.tree_leaves
    torch.testing.assert_close(run(*flat(args)), flat(model(*args)), rtol=1e-4, atol=2e-5)


def with_any_sizes(model, x, longest=40):
    time, batch = (1, 0) if model.batch_first else (0, 1)
    sizes = [{time: Dim("time", max=longest), batch: Dim("batch", max=4)}]
    return lower_folded(vkq.make_exportable(model), [x], sizes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(5, 7, 2, bidirectional=True),
        lambda: nn.LSTM(8, 130, batch_first=True, bias=False),
        lambda: nn.GRU(1, 33, 3, batch_first=True, bidirectional=True, dropout=0.5),
        lambda: nn.RNN(6, 1),
        lambda: nn.RNN(6, 12, 2, nonlinearity="relu"),
    ],
)
def test_any_length_and_batch(make):
    model = make().eval()
    run = load(with_any_sizes(model, randn(3, 3, model.input_size)))
    for length, batch in [(1, 1), (40, 4), (17, 2)]:
        sizes = (batch, length) if model.batch_first else (length, batch)
        assert_agrees(run, model, randn(*sizes, model.input_size))


def test_a_long_sequence_takes_several_dispatches(monkeypatch):
    monkeypatch.setattr(recurrent_layer, "_MOST_PRODUCTS", 6 * 4 * 8 * 8)
    model = nn.LSTM(4, 8, bidirectional=True)
    edge = with_any_sizes(model, randn(3, 2, 4), longest=20)
    assert kernels(edge).count("recurrent_layer") == 2 * 4
    run = load(edge)
    for length in (1, 6, 7, 20):
        assert_agrees(run, model, randn(length, 2, 4))


def test_two_layers_of_100_steps_take_few_dispatches():
    model, x = nn.LSTM(32, 64, 2), randn(100, 1, 32)
    edge = lower_folded(vkq.make_exportable(model), [x])
    assert len(kernels(edge)) <= 20
    assert_agrees(load(edge), model, x)


def test_by_the_plain_route_with_a_given_state_and_no_batch():
    model, args = nn.LSTM(4, 8, 2), (randn(5, 4), (randn(2, 8), randn(2, 8)))
    edge = lower(model, args)
    assert kernels(edge).count("recurrent_layer") == 2
    assert_agrees(load(edge), model, *args)
    assert_each_node_agrees(export(model, args), *args)


def test_a_state_that_is_carried_from_call_to_call(tmp_path):
    class Streaming(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(4, 16, 2, batch_first=True)
            self.register_buffer("hidden", torch.zeros(2, 1, 16))

        def forward(self, x):
            y, hidden = self.gru(x, self.hidden)
            self.hidden.copy_(hidden)
            return y

    model, x = Streaming(), randn(1, 12, 4)
    program = vkq.export(model, (x[:, :3],), [{1: Dim("time", max=8)}])
    assert not program.executorch_program.execution_plan[0].operators
    program.save(str(tmp_path / "gru.pte"))
    loaded = vkq.load(tmp_path / "gru.pte")
    for _ in range(2):
        pieces = [loaded(each) for each in x.split([8, 1, 3], 1)]
        torch.testing.assert_close(torch.cat(pieces, 1), model.gru(x)[0], rtol=1e-4, atol=2e-5)
        loaded.reset()


@pytest.mark.parametrize(
    ("scheme", "bits"), [("8w", 8), ("8da4w", 4.5), ("codebook4", 4.5), ("3w", 3.5)]
)
def test_quantized_weights_stay_packed(scheme, bits):
    model = nn.LSTM(64, 128, bidirectional=True, bias=False)
    count, x = sum(each.numel() for each in model.parameters()), randn(9, 2, 64)
    floats = model(x)[0]
    recipes.quantize(model, scheme)
    assert 0 < (model(x)[0] - floats).norm() < 0.25 * floats.norm()
    edge = with_any_sizes(model, x)
    assert weight_bytes(edge) < 1.1 * count * bits / 8
    assert_agrees(load(edge), model, x)


def test_projections_are_unrolled():
    model, x = nn.LSTM(4, 8, proj_size=3), randn(3, 2, 4)
    assert_agrees(load(lower_folded(vkq.make_exportable(model), [x])), model, x)
