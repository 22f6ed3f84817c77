"""vkq-run, and the library that it links."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.exir import to_edge
from torch.export import Dim

import vkq
from support.files import contents_of
from support.programs import Function, export, lower, run_command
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
    np.save(folder / "big_endian.npy", x.contiguous().numpy().astype(">f4"))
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


def test_executorch_gives_the_same_answer_and_trace(vkq_run):
    names = []
    for route in ("", "--executorch"):
        done = vkq_run(f"model.pte --input x.npy --expect q.npy --trace routes.json {route}")
        assert done.returncode == 0, done.stderr
        events = json.loads(Path("routes.json").read_text())["traceEvents"]
        names.append([each["name"] for each in events])
    assert names[0] == names[1]


def test_raw_fortran_order_and_big_endian_inputs(vkq_run):
    assert vkq_run("model.pte --input big_endian.npy --expect q.npy").returncode == 0
    assert vkq_run("model.pte --input fortran.npy --expect q.npy").returncode == 0
    assert vkq_run("model.pte --input x.bin --output twice.npy").returncode == 0
    assert np.array_equal(np.load("twice.npy")[2:], np.load("q.npy"))


def test_a_difference_fails_unless_it_is_within_the_tolerance(vkq_run):
    line = "model.pte --input x.npy --expect q.npy --expect near.npy"
    done = vkq_run(line)
    assert done.returncode == 1
    assert "120 of 120 elements differ" in done.stdout
    assert vkq_run(line + " --atol 0.02").returncode == 0


def test_complex_numbers_are_read_written_and_compared_as_such(vkq_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    z = np.array([1 + 1j, 2 - 3j], np.complex64)
    vkq.export(Function(lambda x: x + x), (torch.from_numpy(z),)).save("twice.pte")
    arrays = {"z": z.astype(">c8"), "near": 2 * z + 0.01j, "far": 2 * z + 998, "conj": 2 * z.conj()}
    for name, array in arrays.items():
        np.save(name, array)
    line = "twice.pte --input z.npy --atol 0.02 --rtol 1e-3"
    done = vkq_run(f"{line} --expect near.npy --output out.npy")
    assert done.returncode == 0, done.stderr
    assert np.load("out.npy").tolist() == [2 + 2j, 4 - 6j]
    assert "is 2+2j, expected 1000+2j" in vkq_run(f"{line} --expect far.npy").stdout
    assert vkq_run(f"{line} --expect conj.npy").returncode == 1


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_is_compared_by_value(dtype, vkq_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = torch.tensor([0.0, -2.0, 2**-9, 192.0, torch.nan])
    vkq.export(Function(lambda x: x.to(dtype)), (x,)).save("narrow.pte")
    np.save("x.npy", x.numpy())
    for name, values in {"zero": [-0.0, *x[1:]], "far": [*x[:3], 224.0, x[4]]}.items():
        np.save(name, torch.tensor(values).to(dtype).view(torch.uint8).numpy())
    assert vkq_run("narrow.pte --input x.npy --expect zero.npy").returncode == 0
    done = vkq_run("narrow.pte --input x.npy --expect far.npy --atol 8")
    assert "1 of 5 elements differ" in done.stdout
    assert "is 192, expected 224" in done.stdout


@pytest.fixture
def copies(vkq_run, files, tmp_path, monkeypatch):
    """Works in a folder of its own, which also has links and a user's notes."""
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "soft").symlink_to("model.pte")
    (tmp_path / "hard").hardlink_to("x.npy")
    shutil.copy("model.pte", "model.bak")
    (tmp_path / "notes.txt").write_text("mine")
    return tmp_path


@pytest.mark.parametrize(
    "flags",
    [
        "--output model.pte",
        "--trace ./model.pte",
        "--etdump soft",
        "--output hard",
        "--output model.bak",
        "--trace notes.txt",
        "--expect q.npy --output q.npy",
        "--output new.bin --output ./new.bin",
    ],
)
def test_it_overwrites_no_input_and_no_file_of_another_kind(flags, vkq_run, copies):
    before = contents_of(copies)
    done = vkq_run(f"model.pte --input x.npy {flags}")
    assert done.returncode == 2
    assert f"{flags.split()[-1]}: would overwrite" in done.stderr
    assert contents_of(copies) == before


def test_an_output_keeps_its_link_and_its_mode(vkq_run, copies):
    (copies / "latest.npy").symlink_to("near.npy")
    (copies / "near.npy").chmod(0o600)
    for _ in range(2):  # the second run replaces the first one's files
        done = vkq_run("model.pte --input x.npy --output latest.npy --trace t.json --etdump t.dump")
        assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load("near.npy"), np.load("q.npy"))
    assert (copies / "latest.npy").is_symlink()
    assert (copies / "near.npy").stat().st_mode & 0o777 == 0o600
    assert json.loads((copies / "t.json").read_text())["traceEvents"]


def test_outputs_are_replaced_together_or_not_at_all(copies):
    # It stays on the CPU, since a limit on files' sizes also binds a software driver's memory.
    on_cpu = to_edge(export(lambda x: (x.sum(), -x), [torch.zeros(2, 3, 4, 5)]))
    on_cpu.to_executorch().save("cpu.pte")
    before = contents_of(copies)
    # 512 bytes are enough for the first output, but not for the second.
    line = "vkq-run cpu.pte --input x.npy --output q.npy --output near.npy"
    done = run_command("sh", "-c", f"trap '' XFSZ; ulimit -f 1; {line}")
    assert done.returncode == 2
    assert "near.npy: cannot be written: File too large" in done.stderr
    assert contents_of(copies) == before


def test_a_full_standard_output_is_an_error(vkq_run):
    done = run_command("sh", "-c", "vkq-run model.pte --input x.npy --json >/dev/full")
    assert done.returncode == 2
    assert "standard output: No space left" in done.stderr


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
