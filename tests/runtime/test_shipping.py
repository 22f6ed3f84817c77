"""External weights, the pipeline cache, and the versions of ExecuTorch."""

import sys

import pytest
import torch
from executorch.runtime import Runtime
from torch import nn

import vkq
from support.programs import load, run_command
from support.reference import assert_close
from vkq._format.installed import package_file


@pytest.fixture(scope="module")
def model():
    return nn.Linear(256, 256).requires_grad_(False), torch.randn(2, 256)


def test_weights_go_to_a_ptd_file(model, tmp_path):
    layer, x = model
    pte = vkq.export(layer, (x,), external_weights="weights")
    pte.save(str(tmp_path / "model.pte"))
    pte.write_tensor_data_to_file(tmp_path)
    data = tmp_path / "weights.ptd"
    assert len(pte.buffer) < layer.weight.nbytes < data.stat().st_size

    def run():
        program = Runtime.get().load_program(tmp_path / "model.pte", data_path=data)
        return program.load_method("forward").execute([x])

    assert_close(run(), layer(x))
    with pytest.raises(RuntimeError):
        load(pte.buffer)
    assert ".ptd file was not given" in vkq.last_error()
    damaged = bytearray(data.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    data.write_bytes(damaged)
    with pytest.raises(RuntimeError):
        run()
    assert "invalid checksum" in vkq.last_error()


@pytest.mark.parametrize("name", ["", "folder/weights", True])
def test_a_bad_name_for_the_ptd(name):
    with pytest.raises(ValueError, match="external_weights must be a file's name"):
        vkq.VkqPartitioner(external_weights=name)


@pytest.fixture(scope="module")
def small():
    return vkq.export(nn.Tanh(), (torch.zeros(5),)).buffer


def test_a_pipeline_cache_is_kept_and_a_bad_one_replaced(small, tmp_path, monkeypatch):
    folder, x = tmp_path / "new" / "cache", torch.randn(5)
    monkeypatch.setenv("VKQ_PIPELINE_CACHE", str(folder))

    def run():
        assert_close(load(small)(x), x.tanh())
        (path,) = folder.iterdir()
        return path

    path = run()
    good, written = path.read_bytes(), path.stat().st_ino
    assert run().stat().st_ino == written, "a good cache is not written again"
    driver_version, driver_id = 24, 28
    flipped = [bytearray(good) for _ in range(4)]
    for data, at in zip(flipped, [0, driver_version, driver_id, len(good) - 1], strict=True):
        data[at] ^= 1
    for bad in [b"", good[:10], good[:-1], good + b"!", *flipped]:
        path.write_bytes(bad)
        assert run().read_bytes() == good


def test_a_cache_that_cannot_be_written_does_not_stop_a_load(small, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VKQ_PIPELINE_CACHE", str(tmp_path / "file" / "cache"))
    assert_close(load(small)(torch.zeros(5)), torch.zeros(5))


@pytest.mark.parametrize("version", ["1.4.1", "1.50.0"])
def test_an_unsupported_executorch_fails_at_import(version):
    code = f"import executorch.version as v; v.__version__ = '{version}'; import vkq"
    error = run_command(sys.executable, "-c", code).stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: vkq works with ExecuTorch 1.5 and 1.6, and {version}")


def test_the_library_is_small(tmp_path):
    library = package_file("vkq", "lib/libvkq.so")
    assert run_command("strip", library, "-o", tmp_path / "stripped").returncode == 0
    assert (tmp_path / "stripped").stat().st_size < 600_000
