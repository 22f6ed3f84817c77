"""`vkq.load` runs a whole file without ExecuTorch, and can save, restore and clone its state."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers
from executorch.exir import to_edge

import vkq
from support.programs import Function, export
from support.reference import assert_same, channels_last, relative_error
from tools.readers import SCHEMAS, reader_for, reader_path

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def loaded(model, *args, name="own.pte", **settings):
    program = vkq.export(model, args, **settings)
    program.save(name)
    program.write_tensor_data_to_file(str(Path(name).parent))
    return vkq.load(name)


def add(x, total, weight):
    return total.add_(x * weight) * 1


def adder(weight):
    return Function(add, total=torch.ones(4), weight=torch.arange(4.0) + weight)


def test_a_state_is_saved_restored_and_cloned(memory):
    eager, x = adder(1), torch.ones(4)
    model = loaded(adder(1), x)
    first, second, third = (eager(x) for _ in range(3))
    assert_same(model(x), first)
    saved, clone = model.save_state(), model.clone()
    assert_same([model(x), model(x), clone(x)], [second, third, second])
    for each in (model, vkq.load("own.pte")):
        each.restore_state(saved)
        assert_same(each(x), second)


def test_the_state_of_a_model_with_other_weights_is_refused():
    x = torch.ones(4)
    model, other = loaded(adder(1), x), loaded(adder(2), x, name="other.pte")
    other(x)
    with pytest.raises(RuntimeError, match="from another model"):
        model.restore_state(other.save_state())
    with pytest.raises(RuntimeError, match="truncated or damaged"):
        model.restore_state(model.save_state()[:-1])
    assert_same(model(x), adder(1)(x))


def test_a_cache_saves_only_its_present_conversation(language_model):
    model, fresh = (vkq.load(language_model / "m.pte") for _ in range(2))
    tokens = torch.randint(3, 259, [1, 40])
    for start in range(0, 40, 8):
        model(tokens[:, start : start + 8], torch.arange(start, start + 8))
    long = model.save_state()
    for each in (model, fresh):
        each(tokens[:, 36:39], torch.arange(3))
    assert model.save_state() == fresh.save_state()
    assert len(model.save_state()) < len(long) / 6

    eager = transformers.AutoModelForCausalLM.from_pretrained(language_model / "model")
    logits = model.clone()(tokens[:, 39:], torch.tensor([3]))
    assert relative_error(logits.flatten(), eager(tokens[:, 36:]).logits[0, -1].detach()) < 1e-4


def test_a_refused_call_of_the_other_method_keeps_the_conversation(language_model):
    model, tokens = vkq.load(language_model / "m.pte"), torch.randint(3, 259, [1, 4])
    whole = model(tokens, torch.arange(4))
    model(tokens[:, :3], torch.arange(3))
    with pytest.raises(RuntimeError, match="top_logits starts with an empty cache"):
        model(tokens[:, 3:], torch.tensor([3]), method="top_logits")
    assert relative_error(model(tokens[:, 3:], torch.tensor([3])), whole) < 1e-4


def test_a_refused_call_of_the_other_method_keeps_a_restored_conversation(language_model):
    model, tokens = vkq.load(language_model / "m.pte"), torch.randint(3, 259, [1, 4])
    model(tokens[:, :3], torch.arange(3))
    clone = model.clone()
    with pytest.raises(RuntimeError, match="position 3 follows nothing"):
        clone(tokens[:, 3:], torch.tensor([3]), method="top_logits")
    eager = transformers.AutoModelForCausalLM.from_pretrained(language_model / "model")
    logits = clone(tokens[:, 3:], torch.tensor([3]))
    assert relative_error(logits.flatten(), eager(tokens).logits[0, -1].detach()) < 1e-4


def test_a_loaded_model_outlives_its_files():
    layer, x = torch.nn.Linear(64, 64).requires_grad_(False), torch.randn(1, 64)
    Path("gone").mkdir()
    model = loaded(layer, x, name="gone/own.pte", external_weights="own")
    shutil.rmtree("gone")
    assert relative_error(model.clone()(x), layer(x)) < 1e-5


def test_a_file_that_is_overwritten_does_not_change_a_loaded_model():
    x = torch.ones(4)
    model = loaded(Function(lambda x: x * 2), x)
    vkq.export(Function(lambda x: x * 3), (x,)).save("other.pte")
    Path("own.pte").write_bytes(Path("other.pte").read_bytes())
    assert_same(model(x), x * 2)
    with pytest.raises(RuntimeError, match="overwritten since it was opened"):
        model.clone()(x)


def test_arguments_that_the_delegate_does_not_compute():
    def model(image, unused, factor, table):
        twice = image * factor
        return twice, image, twice, table, None, 7, 0.5

    args = channels_last(torch.randn(2, 3, 4, 5)), torch.zeros(3), 2
    module = Function(model, table=torch.arange(6.0))
    run = loaded(module, *args)
    results, expected = run(*args), module(*args)
    assert_same(results[:4], expected[:4])
    assert results[4:] == expected[4:]
    assert run.save_state()
    with pytest.raises(RuntimeError, match="input 2 of forward must have the value"):
        run(*args[:2], 3)


def test_a_file_that_needs_executorch_runs_and_says_so(command):
    to_edge(export(lambda x: -x, [torch.zeros(2)])).to_executorch().save("cpu.pte")
    model = vkq.load("cpu.pte")
    assert_same(model(torch.ones(2)), -torch.ones(2))
    with pytest.raises(ValueError, match=r"operator aten::neg\.out on the CPU"):
        model.clone()
    assert "aten::neg.out" in command("inspect cpu.pte --json")["needs_executorch"]
    loaded(torch.nn.ReLU(), torch.zeros(2))
    assert "standalone" in command("inspect own.pte")


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
def test_a_generated_reader_is_current(schema):
    assert reader_path(schema).read_text() == reader_for(schema), "run python -m tools.readers"
