"""The self-test bundle, for this machine."""

import platform
import re
import shutil
import sys

import numpy as np
import pytest

from support.programs import run_command
from tools.bundle.runners import unpacked_executorch
from tools.workspace import run
from vkq.backend.native import built_file

# Every check, and one timed program of each kind. To tune them all takes a software driver minutes.
CASES = r"^(?!speed/)|/(bandwidth|peak_\w+|8da4w_128|large_vector|decoder_token)$"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run(sys.executable, "-m", "tools.bundle", f"--out={folder}", f"--cases={CASES}")
    run("tar", "xf", next(folder.glob("*.tar.gz")), cwd=folder)
    assert sum(path.stat().st_size for path in folder.glob("*/**/*")) < 50e6
    return next(path for path in folder.iterdir() if path.is_dir())


def test_the_checks_pass_and_the_report_reaches_every_kernel(bundle):
    done = run_command(bundle / "self-test", VK_INSTANCE_LAYERS="")
    assert done.returncode == 0, done.stdout
    report = (bundle / "report.txt").read_text()
    trials = re.findall(r"(?:kept|agrees) +[\d.]+ ms  ([\w +]+) \(", report)
    kernels = {kernel for trial in trials for kernel in trial.split(" + ")}
    assert kernels == {path.stem for path in built_file("kernels").iterdir()}
    assert re.search(r"speed/bandwidth .* [\d.]+ GB/s", report)
    for name in ("8da4w_128", "large_vector", "decoder_token"):
        shares = re.search(rf"speed/{name} .* ms +([\d.]+)% of the bandwidth, +([\d.]+)%", report)
        assert max(map(float, shares.groups())) > 0


def test_a_wrong_answer_fails_its_check(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(bundle, tmp_path / "bundle"))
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
