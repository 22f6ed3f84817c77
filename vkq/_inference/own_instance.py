"""Runs a file's methods by vkq's own runtime."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int64, c_size_t, c_uint8, c_void_p
from typing import Any

import torch

from vkq._format.c_api import Handle, function
from vkq._format.flatc import Document
from vkq._format.program import dtype_of

_NUMBERS: dict[str, Any] = {"Int": c_int64, "Double": ctypes.c_double, "Bool": ctypes.c_bool}


class _Port:
    """An input or an output. A tensor's elements cross in its exported dim order."""

    def __init__(self, handle: c_void_p, declared: Document) -> None:
        self._handle, self._kind, self._declared = handle, declared["val_type"], declared["val"]
        if self._kind == "Tensor":
            self._order = self._declared["dim_order"]
            self._dtype = getattr(torch, dtype_of(self._declared))
            rank = len(self._order)
            function("tensor_set_dim_order")(handle, (c_uint8 * rank)(*self._order), rank)

    def write(self, value: Any) -> None:
        if self._kind == "Tensor":
            rank = value.dim()
            function("tensor_resize")(self._handle, (c_int64 * rank)(*value.shape), rank)
            function("tensor_write")(self._handle, value.data_ptr(), value.nbytes)
        elif self._kind in _NUMBERS:
            number = _NUMBERS[self._kind](value)
            if self._kind == "Int" and number.value != value:
                raise ValueError(f"the input {value} does not fit in an int64")
            function("tensor_write")(self._handle, byref(number), ctypes.sizeof(number))
        elif value != self._declared.get("string_val"):
            exported = self._declared.get("string_val")
            raise ValueError(f"an input is {value!r}, and was exported as {exported!r}")

    def read(self) -> Any:
        if self._kind == "Tensor":
            shape = function("tensor_shape")(self._handle)[: len(self._order)]
            tensor = torch.empty_permuted(shape, self._order, dtype=self._dtype, device="cpu")
            function("tensor_read")(self._handle, tensor.data_ptr(), tensor.nbytes)
            return tensor
        if self._kind in _NUMBERS:
            number = _NUMBERS[self._kind]()
            function("tensor_read")(self._handle, byref(number), ctypes.sizeof(number))
            return number.value
        return self._declared.get("string_val")


class OwnInstance:
    """An instance of the C API. Those of one model share its weights and its open files."""

    def __init__(self, model: Handle, methods: Mapping[str, Document]) -> None:
        self._model, self._methods, self._handle = model, methods, Handle()
        function("instance_create")(model, byref(self._handle))
        self._handle.free_with("instance_free")
        self._ports: dict[tuple[str, str], list[_Port]] = {}

    def sibling(self) -> "OwnInstance":
        """Returns another, as after a new load."""
        return OwnInstance(self._model, self._methods)

    def load(self, name: str) -> None:
        function("instance_load")(self._handle, name.encode())

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        inputs, outputs = self._ports_of(name, "input"), self._ports_of(name, "output")
        for port, value in zip(inputs, arguments, strict=True):
            port.write(value)
        function("instance_run")(self._handle, name.encode())
        return [port.read() for port in outputs]

    def _ports_of(self, name: str, side: str) -> list[_Port]:
        if (name, side) not in self._ports:
            method, ports = self._methods[name], []
            for index, place in enumerate(method[f"{side}s"]):
                tensor = c_void_p()
                function(f"instance_{side}")(self._handle, name.encode(), index, byref(tensor))
                ports.append(_Port(tensor, method["values"][place]))
            self._ports[name, side] = ports
        return self._ports[name, side]

    def reset(self) -> None:
        function("instance_reset")(self._handle)

    def save(self) -> bytes:
        address, size = c_void_p(), c_size_t()
        function("instance_save")(self._handle, byref(address), byref(size))
        return bytes((ctypes.c_char * size.value).from_address(address.value or 0))

    def restore(self, saved: bytes) -> None:
        function("instance_restore")(self._handle, saved, len(saved))
