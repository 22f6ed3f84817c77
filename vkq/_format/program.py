"""Reads a .pte file as the JSON of ExecuTorch's program.fbs."""

import struct
from functools import cached_property
from pathlib import Path
from typing import Any

from vkq._errors import DeviceError
from vkq._format import CANDIDATES, KIND
from vkq._format.flatc import Document, to_document
from vkq._format.installed import package_file
from vkq._format.runner import vkq_run

# After 8 bytes: a magic, this header's length, the FlatBuffer's, and where the segments start.
_EXTENDED_HEADER = struct.Struct("<8x4sIQQ")
_DTYPES = {
    "BYTE": "uint8",
    "CHAR": "int8",
    "SHORT": "int16",
    "INT": "int32",
    "LONG": "int64",
    "HALF": "float16",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    # The schema has no names for these.
    "8": "complex32",
    "9": "complex64",
    "10": "complex128",
}


class ProgramFile:
    """Raises ValueError for a file that is no whole .pte. It needs no device."""

    def __init__(self, path: Path) -> None:
        _verify(path)
        self._path = path
        start = self._read(0, _EXTENDED_HEADER.size)
        magic, _, size, self._segments_start = _EXTENDED_HEADER.unpack(start)
        flatbuffer = self._read(0, size if magic == b"eh00" else -1)
        self._program = to_document(package_file("executorch", "schema/program.fbs"), flatbuffer)
        named = self._program.get("named_data", [])
        self._named_segments = {each["key"]: each["segment_index"] for each in named}

    @property
    def methods(self) -> list[Document]:
        methods: list[Document] = self._program["execution_plan"]
        return methods

    @cached_property
    def constant_methods(self) -> dict[str, list[Any]]:
        """What each method of `constant_methods` returns."""
        found = {each["name"]: _constants_of(each) for each in self.methods}
        return {name: values for name, values in found.items() if values}

    @property
    def has_candidates(self) -> bool:
        """Whether it is a decoder that can pick the next token's candidates on the device."""
        is_decoder = self.constant_methods.get(KIND) == ["decoder"]
        return is_decoder and any(each["name"] == CANDIDATES for each in self.methods)

    def delegate_data(self, delegate: Document) -> bytes:
        where = delegate["processed"]
        if where["location"] == "SEGMENT":
            return self._segment(where["index"])
        return bytes(self._program["backend_delegate_data"][where["index"]]["data"])

    def named_data(self, key: str) -> bytes | None:
        return self._segment(self._named_segments[key]) if key in self._named_segments else None

    def _segment(self, index: int) -> bytes:
        segment = self._program["segments"][index]
        return self._read(self._segments_start + segment["offset"], segment["size"])

    def _read(self, offset: int, size: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(min(size, self._path.stat().st_size))


def _verify(path: Path) -> None:
    """flatc trusts what it reads, so the runtime verifies the file first."""
    try:
        vkq_run("--list-methods", path.absolute())
    except DeviceError as error:
        if "whole .pte" not in str(error):
            raise
        raise ValueError(f"{path}: is not a whole .pte file") from error


def calls_of(method: Document, kind: str) -> list[Document]:
    """`kind` is KernelCall or DelegateCall."""
    instructions = (each for chain in method["chains"] for each in chain["instructions"])
    return [each["instr_args"] for each in instructions if each["instr_args_type"] == kind]


def _constants_of(method: Document) -> list[bool | int | float | str] | None:
    """What a method of `constant_methods` returns, if those are plain values."""
    results = [method["values"][index] for index in method["outputs"]]
    fields = {"Bool": "bool_val", "Int": "int_val", "Double": "double_val", "String": "string_val"}
    runs_nothing = not any(chain["instructions"] for chain in method["chains"])
    if method["inputs"] or not runs_nothing or any(r["val_type"] not in fields for r in results):
        return None
    return [each["val"][fields[each["val_type"]]] for each in results]


def dtype_of(tensor: Document) -> str:
    """As PyTorch names it."""
    stored = str(tensor["scalar_type"])
    return _DTYPES.get(stored, stored.lower().replace("float8", "float8_"))
