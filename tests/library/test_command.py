"""The vkq command, on a small program."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.devtools import Inspector
from torch import nn

import vkq
from support.programs import export, run_command
from support.wrong_kernels import FLOAT_ADD, FLOAT_SUBTRACT, spoil
from vkq import recipes


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(12))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).relu()
        return torch.pdist(x)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    program = export(recipes.quantize(Model(), "4w"), [torch.randn(3, 64)])
    torch.export.save(program, folder / "model.pt2")
    done = run_command(
        *("vkq", "export", folder / "model.pt2", "-o", folder / "model.pte"),
        *("--external-weights", "--etrecord", folder / "model.etrecord"),
    )
    assert done.returncode == 0, done.stderr
    (folder / "export.txt").write_text(done.stdout)
    (folder / "progress.txt").write_text(done.stderr)
    (folder / "cut.pte").write_bytes((folder / "model.pte").read_bytes()[:3000])
    (folder / "notes.pt2").write_text("a model")
    np.save(folder / "x.npy", np.ones((3, 64), np.float32))
    return folder


@pytest.fixture(autouse=True)
def _in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_devices(command):
    (device,) = (each for each in command("devices --json")["devices"] if each["selected"])
    assert vkq.selected_device().startswith(device["name"])
    assert f"{device['class']} tuning" in device["fast_paths"]
    assert device["name"] in command("devices")


def test_devices_lists_them_despite_a_bad_choice(command, monkeypatch):
    monkeypatch.setenv("VKQ_DEVICE", "abacus")
    found = command("devices --json")
    assert [each["selected"] for each in found["devices"]] == [False] * len(vkq.devices())
    assert "abacus" in found["warning"]


def test_devices_says_how_to_get_a_driver():
    done = run_command("vkq", "devices", VK_DRIVER_FILES="none.json", VK_INSTANCE_LAYERS="")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "apt install mesa-vulkan-drivers" in done.stderr


def test_export_lists_what_stays_on_the_cpu_and_shows_only_progress(folder):
    (row,) = (line for line in (folder / "export.txt").read_text().splitlines() if "pdist" in line)
    for text in ["aten._pdist_forward", "no lowering", "test_command.py:", "return torch.pdist(x)"]:
        assert text in row
    stages = (folder / "progress.txt").read_text().splitlines()
    assert [line.split()[0] for line in stages] == ["reading", "lowering,", "writing..."]


def test_export_fails_at_an_operator_that_nothing_can_run(command):
    torch.export.save(export(lambda x: x.igamma(x) + 1, [torch.zeros(5)]), "gamma.pt2")
    error = command("export gamma.pt2", status=2)
    assert "no CPU kernel for aten::igamma " in error
    assert "--own-kernels" in error
    assert not Path("gamma.pte").exists()
    found = command("export gamma.pt2 --own-kernels --json")
    assert found["missing_kernels"] == ["aten::igamma.out"]
    assert "aten::igamma" in command("bench gamma.pte", status=2)


def test_inspect_needs_no_device(command, monkeypatch):
    monkeypatch.setenv("VKQ_DEVICE", "abacus")
    (method,) = command("inspect model.pte --json")["methods"]
    (delegate,) = method["delegates"]
    assert method["inputs"] == ["float32[3, 64]"]
    assert method["cpu_operators"] == {"aten::_pdist_forward.out": 1}
    assert delegate["dispatches"] == 12
    assert delegate["weights_file"] == "model.ptd"
    assert delegate["requires"]["features"] == []
    assert delegate["weights"][0]["format"] == "int4 in groups of 32"
    assert delegate["weights"][0]["elements"] == 2 * delegate["weights"][0]["bytes"] == 12 * 64 * 64
    assert {"aten.addmm", "aten.relu"} < set(delegate["fusions"][0]["operators"])
    text = command("inspect model.pte --steps")
    assert "int4 in groups of 32" in text
    assert "aten_addmm_default_11" in text


def test_inspect_reads_a_released_file(command):
    golden = Path(__file__).parent.parent / "golden" / "v1_state.pte"
    assert "state 32 B" in command(f"inspect {golden}")


def test_inspect_names_the_gpus_that_a_file_is_tuned_for(command):
    vkq.export(nn.Tanh(), (torch.zeros(2),), gpus=["mali"]).save("mali.pte")
    assert "only tuned for mali" in command("inspect mali.pte")


def test_verify_reads_a_big_endian_array(command):
    np.save("big.npy", np.ones((3, 64), ">f4"))
    assert "agrees with eager" in command("verify model.pt2 --input big.npy")


def test_a_full_standard_output_is_an_error():
    done = run_command("sh", "-c", "vkq inspect model.pte --json >/dev/full")
    assert (done.returncode, done.stderr) == (2, "vkq: standard output: No space left on device\n")


def test_verify_exits_with_1_at_a_wrong_kernel(command, monkeypatch):
    assert "agrees with eager" in command("verify model.pt2 --input x.npy")
    spoil(monkeypatch, "matmul", FLOAT_ADD, FLOAT_SUBTRACT)
    assert "layer(x)" in command("verify model.pt2 --json", status=1)["mismatch"]["source"]


def test_bench_and_its_trace_and_etdump(command):
    found = command("bench model.pte --repeat 4 --json --trace trace.json --etdump model.etdump")
    latency = list(found["latency_ms"].values())
    assert latency == sorted(latency)
    assert found["cold"]["load_ms"] > 0 < found["warm"]["load_ms"]
    assert [each["kernel"] for each in found["dispatches"]] == ["matmul"] * 12

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    calls = [each for each in events if each["name"] == "DELEGATE_CALL"]
    dispatches = [each for each in events if each.get("cat") == "dispatch"]
    assert len(dispatches) == 12 * len(calls) == 48
    for index, event in enumerate(dispatches):
        call = calls[index // 12]
        assert call["ts"] <= event["ts"] < event["ts"] + event["dur"] <= call["ts"] + call["dur"]

    inspector = Inspector("model.etdump", etrecord="model.etrecord")
    steps = [e for block in inspector.event_blocks for e in block.events if e.is_delegated_op]
    assert len(steps) == 12
    for event in steps:
        node, kernel = event.raw_delegate_debug_metadatas[0].decode().split("\t")[:2]
        assert kernel == "matmul"
        assert "layer(x)" in event.stack_traces[node + "_"]  # as the Inspector names it
        assert len(event.perf_data.raw) == 4
    assert "p99" in command("bench model.pte --repeat 1 --input x.npy")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required: COMMAND"),
        ("bench model.pte --repeat 0", "positive whole number"),
        ("bench missing.pte", "missing.pte: no such file"),
        ("bench model.pte --trace model.pte", "would overwrite"),
        ("bench model.pte --trace model.ptd", "would overwrite"),
        ("bench model.pte --trace x.npy", "would overwrite"),
        ("bench model.pte --etdump model.pt2", "would overwrite"),
        ("export . -o x.npy", "would overwrite"),
        ("bench model.pte --device abacus", "no Vulkan device matches 'abacus'"),
        ("bench model.pte --data x.npy", "as a whole .ptd file"),
        ("inspect cut.pte", "cut.pte: is not a whole .pte file"),
        ("inspect .", "is not a file"),
        ("export missing.pt2", "missing.pt2: no such file"),
        ("export notes.pt2", "not a whole file from torch.export.save"),
        ("export model.pt2 -o missing/model.pte", "its folder is missing"),
        ("export model.pt2 --scheme 4w", "does not apply to a .pt2"),
        ("export . --scheme 7w", "invalid choice"),
        ("export . --scheme int8", "--calibration"),
        ("export .", "no config.json"),
        ("verify model.pte", "eager cannot run a .pte"),
        ("verify model.pt2 --input x.npy --input x.npy", "takes 1 inputs"),
    ],
)
def test_an_error_is_one_line(command, line, cause):
    *progress, error = command(line, status=2).splitlines()
    assert all(each.endswith("...") for each in progress)
    assert error.startswith("vkq")
    assert cause in error
