"""Loads the runtime library, which registers the backend with ExecuTorch."""

from pathlib import Path

import executorch.runtime  # noqa: F401  (brings in the libexecutorch.so that ours links to)

from vkq_format.installed import package_file, runtime_library

library = runtime_library()


def built_file(name: str) -> Path:
    return package_file("vkq", name)


def last_error() -> str | None:
    """Why this thread's latest vkq load or call failed, or None if it succeeded."""
    return library.vkq_last_error().decode(errors="replace") or None


def _checked(text: bytes | None) -> str:
    if text is None:
        raise RuntimeError(last_error())
    return text.decode(errors="replace")


def devices() -> list[str]:
    """The usable Vulkan devices, in the order that an index in VKQ_DEVICE counts."""
    return [line.split(": ", 1)[1] for line in _checked(library.vkq_devices()).splitlines()]


def selected_device() -> str:
    """The device and driver that the next loaded method will run on."""
    return _checked(library.vkq_selected_device())
