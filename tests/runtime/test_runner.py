"""vkq-run, and the library that it links."""

import shutil

import numpy as np
import pytest
import torch
from torch.export import Dim

from support.programs import lower, run_command
from support.reference import channels_last, qd
from vkq.backend.native import built_file


def model(x):
    q = qd.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)
    return q, qd.dequantize_per_tensor(q, 0.1, 0, -128, 127, torch.int8)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runner")
    x = channels_last(torch.randn(2, 3, 4, 5))
    pte = lower(model, [x], [{0: Dim("batch", max=4)}]).to_executorch().buffer
    (folder / "model.pte").write_bytes(pte)
    (folder / "cut.pte").write_bytes(pte[: len(pte) // 2])
    q, y = model(x)
    arrays = {"x": x, "q": q, "y": y, "near": y + 0.01, "large": x.repeat(3, 1, 1, 1)}
    for name, tensor in arrays.items():
        np.save(folder / f"{name}.npy", tensor.contiguous().numpy())
    np.save(folder / "fortran.npy", np.asfortranarray(x.numpy()))
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    (folder / "text.npy").write_text("1, 2, 3, 4, 5, 6, 7")
    x.repeat(2, 1, 1, 1).contiguous().numpy().tofile(folder / "x.bin")
    return folder


@pytest.fixture
def vkq_run(files, monkeypatch):
    monkeypatch.chdir(files)
    return lambda line, **variables: run_command(
        shutil.which("vkq-run"), *line.split(), **variables
    )


def test_it_compares_writes_and_times(vkq_run):
    done = vkq_run(
        "model.pte --input x.npy --expect q.npy --output q.bin --output out.npy --repeat=3"
    )
    assert done.returncode == 0, done.stderr
    for text in ["device: ", "Char[2, 3, 4, 5] matches q.npy", "3 more calls: median"]:
        assert text in done.stdout
    assert np.array_equal(np.load("out.npy"), np.load("y.npy"))
    assert np.array_equal(np.fromfile("q.bin", np.int8), np.load("q.npy").ravel())


def test_raw_and_fortran_order_inputs(vkq_run):
    assert vkq_run("model.pte --input fortran.npy --expect q.npy").returncode == 0
    assert vkq_run("model.pte --input x.bin --output twice.npy").returncode == 0
    assert np.array_equal(np.load("twice.npy")[2:], np.load("q.npy"))


def test_a_difference_fails_unless_it_is_within_the_tolerance(vkq_run):
    line = "model.pte --input x.npy --expect q.npy --expect near.npy"
    done = vkq_run(line)
    assert done.returncode == 1
    assert "120 of 120 elements differ" in done.stdout
    assert vkq_run(line + " --atol 0.02").returncode == 0


def test_the_backend_option_overrides_the_environment(vkq_run):
    assert vkq_run("model.pte --input x.npy --device 0", VKQ_DEVICE="abacus").returncode == 0
    assert vkq_run("--list-devices").stdout.startswith("0: ")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "no .pte file given"),
        ("missing.pte", "missing.pte: no such file"),
        ("x.npy", "as a whole .pte file"),
        ("cut.pte --input x.npy", "cut.pte"),
        ("model.pte", "takes 1 inputs"),
        ("model.pte --input", "--input needs a value"),
        ("model.pte --fast", "unknown option --fast"),
        ("model.pte --repeat many", "must be a whole number"),
        ("model.pte --method other", "the program has: forward"),
        ("model.pte --device abacus", "no Vulkan device matches 'abacus'"),
        ("model.pte --input q.npy", "needs Float"),
        ("model.pte --input large.npy", "outside the exported bound"),
        ("model.pte --input short.npy", "has 479 bytes of data"),
        ("model.pte --input text.npy", "not a valid .npy file"),
        ("model.pte --input x.npy --output missing/out.npy", "cannot be written"),
        ("model.pte --input x.npy --output out.npz", ".npz"),
    ],
)
def test_errors_name_their_cause(vkq_run, line, cause):
    done = vkq_run(line)
    assert done.returncode == 2
    assert cause in done.stderr


def test_the_library_is_small_and_needs_neither_python_nor_torch():
    library = built_file("lib/libvkq.so")
    assert library.stat().st_size < 1_000_000
    for binary in (library, shutil.which("vkq-run")):
        needed = [line.split()[0] for line in run_command("ldd", binary).stdout.splitlines()]
        assert "libexecutorch.so" in needed
        assert not [
            name for name in needed if name.startswith(("libtorch", "libpython", "libvulkan"))
        ]
