"""`vkq.load` of a module of one's own."""

from pathlib import Path

import pytest
import torch
from torch.export import Dim

import vkq
from support.programs import Function
from support.reference import assert_close

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def loaded(*args, **keywords):
    pte = vkq.export(*args, gpus=["software"], **keywords)
    pte.save("own.pte")
    pte.write_tensor_data_to_file(".")
    return vkq.load("own.pte")


@pytest.mark.parametrize("exported", [torch.contiguous_format, torch.channels_last])
@torch.no_grad()
def test_an_input_may_have_any_dim_order(exported):
    module, frame = torch.nn.Conv2d(3, 4, 3), torch.randn(6, 5, 3)
    example = torch.zeros(1, 3, 6, 5).contiguous(memory_format=exported)
    model = loaded(module, (example,), external_weights="own")
    x = frame.permute(2, 0, 1)[None]
    for given in (x, x.contiguous(), x.mT.contiguous().mT, x.numpy(), x.clone().requires_grad_()):
        assert_close(model(given), module(x))
    first = model(x)
    model(-x)
    assert_close(first, module(x))


def test_a_wrong_input_is_named():
    def function(x, table, z):
        return table[x], z * 2

    z, table = torch.ones(2, dtype=torch.complex64), torch.randn(4, 2)
    x, shapes = torch.tensor([1, 2]), (({0: Dim("n", max=8)}, None, None),)
    model = loaded(Function(function), (x, table, z), shapes)
    assert (model.kind, model.task) == (None, None)
    rows, doubled = model(x[:1], table, z.conj() * 1j)
    assert (rows.tolist(), doubled.tolist()) == ([table[1].tolist()], [2j, 2j])
    cases = [
        ((x, table), TypeError, "forward takes 3 inputs, not 2"),
        (("a", table, z), TypeError, "input 0 of forward must be a tensor"),
        (
            (x, table.double(), z),
            ValueError,
            "input 1 .* dtype float64, and was exported as float32",
        ),
        ((x, table.T, z), ValueError, r"input 1 .* shape \[2, 4\], and was exported as \[4, 2\]"),
        ((x.repeat(5), table, z), ValueError, r"shape \[10\], and was exported for up to \[8\]"),
        ((x[None], table, z), ValueError, r"input 0 .* shape \[1, 2\]"),
        ((x + 5, table, z), RuntimeError, "out of range"),
    ]
    for inputs, error, cause in cases:
        with pytest.raises(error, match=cause):
            model(*inputs)
    with pytest.raises(ValueError, match="has no method 'encode', only forward"):
        model(x, method="encode")
    for call in (
        lambda: model.generate("a"),
        lambda: model.embed("a"),
        lambda: vkq.pipeline("own.pte"),
    ):
        with pytest.raises(ValueError, match="records no task"):
            call()


class Keywords(torch.nn.Module):
    def forward(self, x, pair, *, scale):
        return (x.add_(1) + pair["a"] - pair["b"]) * scale


def test_arguments_go_by_name_and_an_input_is_changed_in_place():
    x, a, b, scale = torch.arange(1.0, 5.0).split(1)
    program = torch.export.export(Keywords(), (x.clone(), {"a": a, "b": b}), {"scale": scale})
    model, expected = loaded(program), Keywords()(x.clone(), {"a": a, "b": b}, scale=scale)
    assert model(x.clone(), a, b, scale) == expected
    assert model(x, {"b": b, "a": a}, scale=scale) == expected
    assert x == 2
    with pytest.raises(TypeError, match=r"forward\(..., {'a': ..., 'b': ...}, scale=...\)"):
        model(x, {"a": a, "c": b}, scale=scale)


def add(x, total):
    return total.add_(x) * 1


def read(x, total):
    return total + x


@pytest.mark.parametrize("methods", [[add], [add, read]], ids=["one method", "shared"])
def test_each_load_has_its_own_state_and_a_reset(methods):
    total, one = torch.tensor([10.0]), torch.ones(1)
    modules = {each.__name__: Function(each, total=total) for each in methods}
    first = loaded(modules, dict.fromkeys(modules, (one,)), constant_methods={"get_version": 3})
    second = vkq.load(Path("own.pte"))
    assert [float(m(one, method="add")) for m in (first, first, second)] == [11, 12, 11]
    first.reset()
    with pytest.raises(ValueError, match="shape"):
        first(torch.ones(2), method="add")
    assert [float(m(one, method="add")) for m in (first, second, first)] == [11, 12, 12]
    assert float(first(one, method=methods[-1].__name__)) == 13
    assert first(method="get_version") == 3


def test_a_file_that_cannot_be_loaded_is_named():
    with pytest.raises(FileNotFoundError, match=r"own\.pte"):
        vkq.load("own.pte")
    loaded(torch.nn.Linear(8, 8), (torch.zeros(1, 8),), external_weights="own")
    Path("own.ptd").unlink()
    with pytest.raises(RuntimeError, match=r"\.ptd"):
        vkq.load("own.pte")
    Path("own.pte").write_bytes(Path("own.pte").read_bytes()[:999])
    with pytest.raises(ValueError, match=r"own\.pte: is not a whole"):
        vkq.load("own.pte")
