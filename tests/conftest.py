"""Every test runs under Vulkan's validation layer, and fails if the layer reports anything."""

import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest
import torch
from torch._export import utils as export_utils

pytest.register_assert_rewrite("support")

_folder = tempfile.TemporaryDirectory()
_log = Path(_folder.name, "validation.log")
os.environ.update(
    VKQ_VERIFY_GRAPH="1",
    VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
    VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC="true",
    VK_KHRONOS_VALIDATION_REPORT_FLAGS="error,warn",
    VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT="false",
    VK_KHRONOS_VALIDATION_DEBUG_ACTION="VK_DBG_LAYER_ACTION_LOG_MSG",
    VK_KHRONOS_VALIDATION_LOG_FILENAME=str(_log),
)
os.environ.setdefault("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true")  # see tools/drivers.py
# Software drivers compile within a submission, which can take over a minute on a busy machine.
os.environ.setdefault("VKQ_TIMEOUT_MS", "600000")
# Tests compile more than they run, and lavapipe compiles five times as fast without LLVM's passes.
os.environ.setdefault("GALLIVM_PERF", "nopt")
torch.set_num_threads(1)
gc.set_threshold(200_000)  # export makes millions of small objects
# PyTorch lists its C++ operators again for each namespace in each decomposition, which would take
# a fifth of the tests' time. The list does not change.
export_utils._materialize_cpp_cia_ops = functools.cache(export_utils._materialize_cpp_cia_ops)


def pytest_report_header():
    import vkq

    try:
        return f"vulkan: {vkq.selected_device()}"
    except RuntimeError as error:
        return f"vulkan: {error}"


def pytest_collectstart():
    """Seeds the data that a test file makes as it is imported."""
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    """Seeds each fixture, so that its data does not depend on which tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def validation_messages():
    """Returns a function that takes the messages logged since it was last called."""
    position = _log.stat().st_size if _log.exists() else 0

    def take():
        nonlocal position
        text = _log.read_bytes()[position:] if _log.exists() else b""
        position += len(text)
        return text.decode(errors="replace")

    yield take
    assert take() == ""


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["software", "mobile", "desktop"])
def tuning(request, monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", request.param)
    return request.param


_PATHS = {
    "software": "",
    "mobile": "",
    "adreno": "MIXED_DOT FLOAT16 SUBGROUPS",
    "adreno texels": "INTEGER_DOT FLOAT16 TEXEL_BUFFERS",
    "mali": "INTEGER_DOT FLOAT16 SUBGROUPS",
    "integrated": "INTEGER_DOT",
    "desktop": "COOPERATIVE_MATRIX SUBGROUPS INTEGER_DOT FLOAT16",
}


@pytest.fixture(params=_PATHS)
def every_path(request, monkeypatch):
    """Each tuning, with such features that together they reach every product kernel."""
    from support import kernels
    from vkq.backend.target.features import Feature

    features = Feature(sum(Feature[name] for name in _PATHS[request.param].split()))
    monkeypatch.setattr(kernels.Batch, "features", features)
    monkeypatch.setenv("VKQ_TUNING", request.param.split()[0])
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    return request.param


@pytest.fixture(params=["mapped", "staged"])
def memory(request, monkeypatch):
    monkeypatch.setenv("VKQ_STAGING", str(int(request.param == "staged")))
