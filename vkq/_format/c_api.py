"""Calls the runtime's C API, which runs a file that is wholly vkq's without ExecuTorch."""

import ctypes
import os
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from vkq._errors import DeviceError
from vkq._format.installed import runtime_library

_NEEDS_EXECUTORCH = 8  # a vkq_status
_RESULT = POINTER(c_void_p)
# Each function's result, and then its arguments.
_SIGNATURES: dict[str, list[Any]] = {
    "model_load": [c_int, c_char_p, _RESULT],
    "model_add_data": [c_int, c_void_p, c_char_p],
    "model_set_option": [c_int, c_void_p, c_char_p, c_char_p],
    "model_free": [None, c_void_p],
    "instance_create": [c_int, c_void_p, _RESULT],
    "instance_load": [c_int, c_void_p, c_char_p],
    "instance_input": [c_int, c_void_p, c_char_p, c_size_t, _RESULT],
    "instance_output": [c_int, c_void_p, c_char_p, c_size_t, _RESULT],
    "instance_run": [c_int, c_void_p, c_char_p],
    "instance_reset": [c_int, c_void_p],
    "instance_save": [c_int, c_void_p, _RESULT, POINTER(c_size_t)],
    "instance_restore": [c_int, c_void_p, c_char_p, c_size_t],
    "instance_free": [None, c_void_p],
    "tensor_shape": [POINTER(c_int64), c_void_p],
    "tensor_size": [c_size_t, c_void_p],
    "tensor_resize": [c_int, c_void_p, POINTER(c_int64), c_size_t],
    "tensor_set_dim_order": [c_int, c_void_p, POINTER(c_uint8), c_size_t],
    "tensor_write": [c_int, c_void_p, c_void_p, c_size_t],
    "tensor_read": [c_int, c_void_p, c_void_p, c_size_t],
}


class NeedsExecuTorch(DeviceError):
    """The message names what keeps the file from the standalone runtime."""


@cache
def function(name: str) -> Any:
    """Returns vkq_NAME. If its result is a status, it raises any failure."""
    result, *arguments = _SIGNATURES[name]
    found = ctypes.CFUNCTYPE(result, *arguments)((f"vkq_{name}", runtime_library()))
    if result is c_int:
        found.errcheck = _raise_failure  # type: ignore[attr-defined, unused-ignore]
    return found


def _raise_failure(status: Any, *_: object) -> Any:
    if status != 0:
        cause = runtime_library().vkq_last_error().decode(errors="replace")
        raise (NeedsExecuTorch if status == _NEEDS_EXECUTORCH else DeviceError)(cause)


class Handle(c_void_p):
    """A model's or an instance's, which is freed with this object."""

    def free_with(self, name: str) -> None:
        weakref.finalize(self, function(name), self.value).atexit = False


def load_model(path: Path, data: Path | None = None) -> Handle:
    """It needs no device."""
    model = Handle()
    try:
        function("model_load")(os.fsencode(path), byref(model))
    finally:
        model.free_with("model_free")
    if data:
        function("model_add_data")(model, os.fsencode(data))
    return model


def reason_for_executorch(path: Path) -> str | None:
    """Returns why the standalone runtime cannot run the file, or None if it can."""
    try:
        load_model(path)
    except NeedsExecuTorch as error:
        return str(error)
    return None
