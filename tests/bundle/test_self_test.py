"""The self-test bundle, for this machine."""

import json
import os
import platform
import shutil
import sys
import tarfile

import numpy as np
import pytest

from devtools.bundle.runners import unpacked_executorch
from devtools.workspace import run
from support.programs import run_command
from vkq.backend.native import built_file
from vkq_cli.contents import describe_program


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run(sys.executable, "-m", "devtools.bundle", f"--out={folder}")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        assert sum(member.size for member in archive) < 50e6
        archive.extractall(folder, filter="data")
    return next(path for path in folder.iterdir() if path.is_dir())


def test_the_checks_pass_and_reach_every_kernel_and_choice(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(bundle)
    kernels, taken, trace = set(), set(), tmp_path / "trace.json"
    for line in (bundle / "checks.txt").read_text().splitlines():
        name, program, *arguments = line.split()
        done = run_command(
            *("bin/vkq-run", program, *arguments, f"--trace={trace}"),
            LD_LIBRARY_PATH=f"lib:{os.environ['LD_LIBRARY_PATH']}",
            VK_INSTANCE_LAYERS="",
        )
        assert done.returncode == 0, name + done.stdout + done.stderr
        for event in json.loads(trace.read_text())["traceEvents"]:
            if event.get("cat") == "dispatch":
                kernels.add(event["name"])
                taken.add((program, event["args"]["step"], event["args"]["choice"]))
    # No lowering uses the copy kernel.
    assert kernels == {path.stem for path in built_file("kernels").iterdir()} - {"copy"}
    every = {
        (f"cases/{path.name}", index, choice)
        for path in bundle.glob("cases/*.pte")
        for index, step in enumerate(describe_program(path)["methods"][0]["delegates"][0]["steps"])
        for choice in range(step["choices"])
    }
    assert sorted(every - taken) == []

    assert "3 passed, 0 failed" in run_command("./self-test", "state").stdout
    np.save("cases/state_0_out0.npy", np.zeros(10, np.float32))
    done = run_command("./self-test", "state")
    assert done.returncode == 1
    assert "10 of 10 elements differ" in done.stdout
    assert run_command("./self-test", "abacus").returncode == 2


def test_the_same_binaries_run_on_executorch_1_6(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    newer = unpacked_executorch("1.6.0", platform.machine()) / "executorch" / "lib"
    for library in (copy / "lib").glob("libexecutorch*"):
        shutil.copy(newer / library.name, library)
    done = run_command(copy / "self-test", "per_column")
    assert "6 passed, 0 failed" in done.stdout
