"""Runs a compiled plan without ExecuTorch, for kernel tests and benchmarks."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from vkq.backend.codegen.plan import Plan
from vkq.backend.ir.values import Value, dense_strides
from vkq.backend.native import last_error, library
from vkq.backend.serialization.writer import CompiledPlan, write_plan
from vkq.backend.target.limits import MAX_RANK


class _Entry(ctypes.Structure):
    _fields_ = (("key", ctypes.c_char_p), ("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class _Argument(ctypes.Structure):
    """runtime/src/plan/argument.h"""

    _fields_ = (
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
        ("integer", ctypes.c_int64),
    )


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, f"vkq_private_{name}")
    function.restype, function.argtypes = result, arguments
    return function


_HANDLE, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_load = _declare("load", _HANDLE, ctypes.c_char_p, _SIZE, ctypes.POINTER(_Entry), _SIZE)
_unload = _declare("unload", None, _HANDLE)
_input = _declare("input", ctypes.POINTER(_Argument), _HANDLE, _SIZE)
_output = _declare("output", ctypes.POINTER(_Argument), _HANDLE, _SIZE)
_prepare = _declare("prepare", ctypes.c_bool, _HANDLE)
_run = _declare("run", ctypes.c_bool, _HANDLE)
_device_seconds = _declare("device_seconds", ctypes.c_double, _HANDLE)


def _check(succeeded: object) -> None:
    if not succeeded:
        raise RuntimeError(last_error())


def load_blob(blob: bytes, named_data: dict[str, bytes]) -> int:
    """Returns a handle for `unload`."""
    entries = [_Entry(key.encode(), data, len(data)) for key, data in named_data.items()]
    handle: int = _load(blob, len(blob), (_Entry * len(entries))(*entries), len(entries))
    _check(handle)
    return handle


def unload(handle: int) -> None:
    _unload(handle)


class LoadedPlan:
    def __init__(self, plan: Plan, compiled: CompiledPlan | None = None) -> None:
        compiled = compiled or write_plan(plan)
        self._plan = plan
        self._handle = load_blob(compiled.blob(), compiled.named_data)
        self._memory: list[torch.Tensor] = []
        weakref.finalize(self, unload, self._handle)

    def __call__(self, *inputs: torch.Tensor | int) -> list[Any]:
        self._memory.clear()
        for i, (declared, given) in enumerate(zip(self._plan.inputs, inputs, strict=True)):
            argument = _input(self._handle, i).contents
            if isinstance(given, int):
                argument.integer = given
            else:
                argument.shape[: given.dim()] = given.shape
                self._attach(argument, given.permute(declared.as_called()[2]).contiguous())
        _check(_prepare(self._handle))
        outputs: list[Any] = []
        for i, declared in enumerate(self._plan.outputs):
            argument = _output(self._handle, i).contents
            if isinstance(declared.value, Value):
                dtype, _, dim_order = declared.as_called()
                shape: Sequence[int] = argument.shape[: len(dim_order)]
                strides: Any = dense_strides(shape, dim_order)
                outputs.append(torch.empty_strided(shape, strides, dtype=dtype))
                self._attach(argument, outputs[-1])
            else:
                outputs.append(argument.integer)
        self.repeat()
        return outputs

    def repeat(self) -> None:
        """Runs the latest call again."""
        _check(_run(self._handle))

    def device_seconds(self) -> float:
        """From submission to completion, in the latest call."""
        return float(_device_seconds(self._handle))

    def _attach(self, argument: _Argument, tensor: torch.Tensor) -> None:
        self._memory.append(tensor)
        argument.data, argument.bytes = tensor.data_ptr(), tensor.nbytes
