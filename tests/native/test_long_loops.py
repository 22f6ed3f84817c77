"""Debian's lavapipe ends a thread's loops after 65,535 turns. A call is right, or is refused."""

import numpy as np
import pytest
import torch
from torch.export import Dim

import vkq
from support.programs import Function, run_command
from tools.drivers import driver_environment

SHORT, LONG = 100, 100_000


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """One thread adds all the values that go to one element."""

    def model(values, places):
        return torch.zeros(4).index_add(0, places, values)

    def inputs(count):
        return torch.ones(count), torch.zeros(count, dtype=torch.int64)

    folder, sizes = tmp_path_factory.mktemp("loops"), {0: Dim("count", max=LONG)}
    pte = vkq.export(Function(model), inputs(SHORT), ((sizes, sizes),))
    (folder / "model.pte").write_bytes(pte.buffer)

    def run(driver, count):
        for name, tensor in zip("vpy", [*inputs(count), model(*inputs(count))], strict=True):
            np.save(folder / f"{name}.npy", tensor.numpy())
        files = [f"--input={folder}/v.npy", f"--input={folder}/p.npy", f"--expect={folder}/y.npy"]
        env = driver_environment(driver)
        variables = {name: env[name] for name in ("VK_DRIVER_FILES", "LD_LIBRARY_PATH")}
        return run_command("vkq-run", folder / "model.pte", *files, **variables)

    return run


def test_the_old_driver_runs_short_loops(call):
    done = call("debian-lavapipe", SHORT)
    assert done.returncode == 0, done.stderr


def test_the_old_driver_is_refused_where_it_cuts_a_loop_short(call):
    done = call("debian-lavapipe", LONG)
    assert done.returncode == 2, done.stdout
    assert "ends a thread's loops after 65,535 turns" in done.stderr
    assert "for index_put" in done.stderr


def test_a_new_lavapipe_has_no_such_limit(call):
    done = call("lavapipe", LONG)
    assert done.returncode == 0, done.stderr
