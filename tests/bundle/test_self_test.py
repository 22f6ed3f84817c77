"""The self-test bundle, for this machine."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from support.golden import PROGRAMS, assert_first_answer
from support.programs import run_command
from tools.wheels import unpacked_executorch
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
    built = {path.stem for path in built_file("kernels").iterdir()}
    assert {kernel.removesuffix("_texels") for kernel in kernels} == built
    assert "matmul_dot_texels" in kernels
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


@pytest.fixture
def phone(bundle, tmp_path, monkeypatch):
    """Runs ./dev phone with a fake adb, whose phone is this machine."""
    monkeypatch.chdir(tmp_path)
    Path("phone").mkdir()
    shutil.copy(Path(__file__).with_name("fake_adb"), "adb")
    command = sys.executable, "-m", "tools.phone", f"--bundle={bundle}.tar.gz"
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "FAKE_PHONE": f"{tmp_path}/phone"}
    return lambda *words, **more: run_command(*command, *words, **variables | more)


def test_one_command_runs_it_on_a_phone_and_fetches_the_report(phone):
    done = phone("state", "--serial=one")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 passed, 0 failed" in Path("out/vkq-report.txt").read_text()
    assert not list(Path("phone").iterdir())
    assert "no check has '; touch x' in its name" in phone("; touch x").stdout


def test_without_a_phone_or_its_driver_the_last_report_stays(phone):
    Path("last.txt").write_text("device 0")
    assert "no devices" in phone("--report=last.txt", FAKE_PHONE="none").stderr
    assert "did not start" in phone("--report=last.txt", VK_DRIVER_FILES="none").stderr
    assert Path("last.txt").read_text() == "device 0"
    assert "is no report" in phone("--report=adb").stderr


@pytest.mark.parametrize("path", PROGRAMS[:4], ids=lambda path: path.stem)
def test_the_packages_binaries_run_on_executorch_1_6(path, tmp_path):
    newer = unpacked_executorch("1.6.0", platform.machine()) / "executorch" / "lib"
    libraries = f"{newer}:{os.environ['LD_LIBRARY_PATH']}"
    linked = run_command("ldd", shutil.which("vkq-run"), LD_LIBRARY_PATH=libraries).stdout
    assert f"{newer}/libexecutorch.so" in linked
    assert_first_answer(["vkq-run", "--executorch"], path, tmp_path, LD_LIBRARY_PATH=libraries)
