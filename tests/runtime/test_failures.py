"""What a failed call leaves behind: its cause, its states, and work on the device."""

import contextlib

import pytest
import torch

import vkq
from support.programs import Function, load, run_command
from support.reference import assert_same


@pytest.fixture(scope="module")
def lookup():
    return vkq.export(Function(lambda x, i: x[i] * 2), (torch.ones(4), torch.tensor([1]))).buffer


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda run, pte: run(torch.ones(4).double(), torch.tensor([1])), "but was Double"),
        (lambda run, pte: run(torch.ones(4), 1), "but was Int"),
        (lambda run, pte: run(torch.ones(4)), "Expected 2, but got 1"),
        (lambda run, pte: run(torch.ones(5), torch.tensor([1])), "outside its exported shape"),
        (lambda run, pte: load(pte[:2000]), "File size is too small"),
        (lambda run, pte: load(b"x" * 100), "Program identifier"),
    ],
    ids=["dtype", "type", "count", "shape", "truncated", "no program"],
)
def test_executorchs_own_refusal_replaces_an_earlier_cause(lookup, mistake, cause):
    run = load(lookup)
    with pytest.raises(RuntimeError, match="out of range"):
        run(torch.ones(4), torch.tensor([9]))
    with pytest.raises(RuntimeError):
        mistake(run, lookup)
    assert cause in vkq.last_error()
    run(torch.ones(4), torch.tensor([1]))
    assert vkq.last_error() is None


def slow_counter(x, total):
    return total.add_((x @ x)[0]) * 2


@pytest.fixture(scope="module")
def slow():
    model = Function(slow_counter, total=torch.zeros(512))
    return vkq.export(model, (torch.ones(512, 512),)).buffer


def load_in_time(pte):
    """A load also waits for the device, and on a busy machine it can miss a short timeout."""
    for _ in range(100):
        with contextlib.suppress(RuntimeError):
            return load(pte)
        assert "did not finish" in vkq.last_error()
    return load(pte)


def test_a_state_serves_no_call_after_a_timeout(slow, lookup, monkeypatch):
    bystander, x = load(lookup), torch.ones(512, 512)
    with monkeypatch.context() as hasty:
        hasty.setenv("VKQ_TIMEOUT_MS", "1")
        run = load_in_time(slow)
    with pytest.raises(RuntimeError, match="did not finish"):
        run(x)
    with pytest.raises(RuntimeError, match="half written; load the program again"):
        run(x)
    assert_same(bystander(torch.ones(4), torch.tensor([1])), torch.tensor([2.0]))
    assert_same(load(slow)(x), slow_counter(x, torch.zeros(512)))


@pytest.mark.parametrize("timeout_ms", [1, 10, 30])
def test_a_process_exits_cleanly_while_the_driver_is_at_work(slow, tmp_path, timeout_ms):
    (tmp_path / "model.pte").write_bytes(slow)
    variables = {"VKQ_TIMEOUT_MS": str(timeout_ms), "MESA_SHADER_CACHE_DISABLE": "true"}
    done = run_command("vkq-run", tmp_path / "model.pte", "--fill-inputs", **variables)
    assert done.returncode == (2 if "did not finish" in done.stderr else 0)
