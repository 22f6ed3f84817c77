"""Loads the runtime library, which registers the backend with ExecuTorch."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import executorch.runtime  # noqa: F401  (brings in the libexecutorch.so that ours links to)

from vkq._format.installed import package_file, runtime_library

library = runtime_library()


def built_file(name: str) -> Path:
    return package_file("vkq", name)


def last_error() -> str | None:
    """Returns why this thread's latest vkq load or call failed, or None if it succeeded."""
    return library.vkq_last_error().decode(errors="replace") or None


def _checked(text: bytes | None) -> str:
    if text is None:
        raise RuntimeError(last_error())
    return text.decode(errors="replace")


def devices() -> list[str]:
    """Returns the usable Vulkan devices, in the order that an index in VKQ_DEVICE counts."""
    return [line.split(": ", 1)[1] for line in _checked(library.vkq_devices()).splitlines()]


def selected_device() -> str:
    """Returns the device and driver that the next loaded method will run on."""
    return _checked(library.vkq_selected_device())


@contextmanager
def fresh_state() -> Iterator[None]:
    """Resets the state of methods that ExecuTorch's own runtime has loaded.

    Within it, each state that this thread's calls use starts from its exported value, once.
    """
    library.vkq_begin_fresh_state()
    try:
        yield
    finally:
        library.vkq_end_fresh_state()


def kernel_for_driver(code: bytes, specialization: Sequence[int]) -> bytes:
    """Returns the SPIR-V that the runtime gives a driver for one pipeline."""
    words, count = ctypes.c_size_t(len(code) // 4), ctypes.c_size_t(len(specialization))
    constants = (ctypes.c_uint32 * len(specialization))(*specialization)
    prepare = library.vkq_private_kernel_for_driver
    prepare.restype = ctypes.c_void_p
    address = prepare(code, ctypes.byref(words), constants, count)
    if address is None:
        raise RuntimeError(last_error())
    return ctypes.string_at(address, 4 * words.value)
