"""Loads the runtime library, which registers the backend with ExecuTorch."""

import ctypes
import sys
from pathlib import Path

import executorch.runtime  # noqa: F401  (brings in the libexecutorch.so that ours links to)


def built_file(name: str) -> Path:
    """What the build produced. An editable install keeps it apart from the sources."""
    for folder in sys.modules["vkq"].__path__:
        if (path := Path(folder, name)).exists():
            return path
    raise ImportError(f"vkq is not built ({name} is missing): run `pip install .` or ./dev")


library = ctypes.CDLL(str(built_file("lib/libvkq.so")))
for _function in (library.vkq_last_error, library.vkq_devices, library.vkq_selected_device):
    _function.restype = ctypes.c_char_p
library.vkq_private_check_plan.restype = ctypes.c_bool
library.vkq_private_watch_log()


def last_error() -> str | None:
    """Why this thread's latest vkq load or call failed, or None if it succeeded."""
    return library.vkq_last_error().decode(errors="replace") or None


def _checked(text: bytes | None) -> str:
    if text is None:
        raise RuntimeError(last_error())
    return text.decode(errors="replace")


def check_plan(blob: bytes) -> None:
    """Raises ValueError for a plan that the runtime would refuse. It needs no device."""
    if not library.vkq_private_check_plan(bytes(blob), ctypes.c_size_t(len(blob))):
        raise ValueError(last_error())


def devices() -> list[str]:
    """The usable Vulkan devices, in the order that an index in VKQ_DEVICE counts."""
    return [line.split(": ", 1)[1] for line in _checked(library.vkq_devices()).splitlines()]


def selected_device() -> str:
    """The device and driver that the next loaded method will run on."""
    return _checked(library.vkq_selected_device())
