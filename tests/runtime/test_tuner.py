"""The device checks and times a step's choices, and later loads take the fastest."""

import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
import pytest
import torch

import vkq
from support.hand_built import copy, plan_of
from support.programs import Function, load, run_command
from support.reference import assert_close
from support.wrong_kernels import FLOAT_ADD, FLOAT_SUBTRACT, spoil
from vkq.backend.codegen.plan import Choice, Guard
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import at_most
from vkq.backend.ir.values import constant, empty
from vkq.backend.standalone import LoadedPlan
from vkq.backend.target.features import DeviceClass

SLOW, WRONG, IDLE, FAST, PLAIN = 1.00001, 2, 3, 1.00002, 1


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VKQ_PIPELINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def race():
    """Each choice writes a number of its own, and all but two lie within the tolerance."""
    graph, target = Graph(), empty([4], torch.float32)
    is_small = at_most(graph.input_integer("size", 0, 9), 5)
    graph.output("y", target)
    # It must take longer than a busy machine may hold a thread back.
    ballast = copy(*(empty([1 << 23], torch.float32) for _ in range(2)))

    def writes(number):
        return copy(constant(torch.full([4], float(number))), target)

    idle = replace(writes(IDLE), groups=(0, 1, 1))
    elsewhere = frozenset({DeviceClass.MALI})
    plan = plan_of(graph)
    choices = [
        Choice([writes(SLOW), ballast]),
        Choice([writes(WRONG)], device_classes=elsewhere),
        Choice([idle], device_classes=elsewhere),
        Choice([writes(FAST)], Guard(is_small), elsewhere),
        Choice([writes(PLAIN), ballast]),
    ]
    plan.add_step(graph.origin, choices)
    return plan


def taken(plan, size=1):
    return pytest.approx(float(LoadedPlan(plan)(size)[0][0]), abs=1e-6)


def tuned(monkeypatch):
    plan = race()
    with monkeypatch.context() as tuning:
        tuning.setenv("VKQ_TUNE", "1")
        assert taken(plan) == FAST
    return plan


def test_later_loads_take_the_fastest_right_choice(monkeypatch, memory):
    assert taken(race()) == SLOW
    plan = tuned(monkeypatch)
    assert taken(plan) == FAST
    assert taken(plan, size=9) == SLOW  # other conditions hold there, so it is not tuned
    monkeypatch.setenv("VKQ_TUNING", "baseline")
    assert taken(plan) == SLOW


def test_two_tuners_keep_each_others_findings(monkeypatch):
    plan = race()
    with monkeypatch.context() as tuning:
        tuning.setenv("VKQ_TUNE", "1")
        first, second = LoadedPlan(plan), LoadedPlan(plan)
    first(1)
    second(9)
    assert taken(plan) == FAST


def test_a_tuner_waits_while_another_writes(monkeypatch, cache):
    plan = tuned(monkeypatch)
    (file,) = cache.glob("*.tune")
    others_findings = file.read_bytes()
    file.unlink()
    with monkeypatch.context() as tuning:
        tuning.setenv("VKQ_TUNE", "1")
        run = LoadedPlan(plan)
    folder = os.open(cache, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(run, 9)
        assert not wait([call], timeout=1.5).done
        file.write_bytes(others_findings)
        os.close(folder)
        call.result()
    assert len(file.read_bytes()) > len(others_findings)
    assert taken(plan) == FAST


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "driver", "plan"])
def test_a_damaged_or_stale_result_is_ignored(monkeypatch, cache, damage):
    plan = tuned(monkeypatch)
    (file,) = cache.glob("*.tune")
    data = bytearray(file.read_bytes())
    if damage == "plan":  # another plan finds this one's file under its own name
        plan.faults.append("a change")
        with monkeypatch.context() as tuning:
            tuning.setenv("VKQ_TUNE", "1")
            taken(plan)
        (file,) = set(cache.glob("*.tune")) - {file}
    elif damage in ("flipped", "driver"):
        data[-20 if damage == "flipped" else 24] ^= 1  # the choice, or the driver's version
    file.write_bytes({"cut": data[:-5], "empty": b""}.get(damage, data))
    assert taken(plan) == SLOW


def test_a_miscompiled_kernel_is_routed_around(monkeypatch, tmp_path):
    monkeypatch.setenv("VKQ_TUNING", "mobile")
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    spoil(monkeypatch, "matmul_shuffle", FLOAT_ADD, FLOAT_SUBTRACT)
    model, x = torch.nn.Linear(256, 8), torch.randn(1, 256)
    path = tmp_path / "model.pte"
    path.write_bytes(vkq.export(model, (x,)).buffer)
    np.save(tmp_path / "x.npy", x.numpy())
    np.save(tmp_path / "y.npy", model(x).detach().numpy())
    check = [
        "vkq-run",
        path,
        f"--input={tmp_path}/x.npy",
        f"--expect={tmp_path}/y.npy",
        "--atol=1e-4",
    ]
    assert run_command(*check).returncode == 1

    done = run_command(*check, "--tune", "--json")
    assert done.returncode == 0, done.stderr
    for trial in json.loads(done.stdout)["tune"]["trials"]:
        assert bool(trial["dropped"]) == (trial["kernels"] == "matmul_shuffle")
    assert run_command(*check).returncode == 0


def test_a_call_that_tunes_changes_a_state_once(monkeypatch):
    def model(x, weight, total):
        return total.add_(torch.nn.functional.linear(x, weight)) * 2

    x, tensors = torch.randn(3, 8), {"weight": torch.randn(4, 8), "total": torch.ones(3, 4)}
    pte = vkq.export(Function(model, **{k: v.clone() for k, v in tensors.items()}), (x,))
    monkeypatch.setenv("VKQ_TUNE", "1")
    run = load(pte.buffer)
    for _ in range(3):
        assert_close(run(x), model(x, **tensors))


def test_vkq_run_says_why_it_cannot_tune(tmp_path, request):
    old = request.config.rootpath / "tests/golden/v1_state.pte"
    assert "version 1" in run_command("vkq-run", old, "--fill-inputs", "--tune").stderr
    (tmp_path / "file").touch()
    done = run_command(
        *("vkq-run", old.with_name("v2_state.pte"), "--fill-inputs", "--tune"),
        VKQ_PIPELINE_CACHE=f"{tmp_path}/file/cache",
    )
    assert (done.returncode, "cannot be kept" in done.stderr) == (2, True)
