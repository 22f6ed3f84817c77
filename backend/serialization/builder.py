"""Builds a plan's FlatBuffer, with the functions that flatc generates from plan.fbs.

A model's layers launch their kernels with the same constants and parameters, and a step's choices
have the same bindings. So equal lists of numbers or structs are stored once.
"""

from functools import cache
from importlib import import_module
from typing import Any

from flatbuffers import Builder

from vkq._format.flatc import Document

_generated: Any = import_module("vkq.backend.serialization.plan_generated")  # the build writes it

_IDENTIFIER = b"VKQ1"
# The generated functions do not say what a field holds, so these do, by the field's name.
_TABLES = {
    "inputs": "Argument",
    "outputs": "Argument",
    "tensor": "Tensor",
    "checks": "Check",
    "constants": "Blob",
    "code": "Blob",
    "initial": "Blob",
    "contents": "Content",
    "kernels": "Kernel",
    "states": "State",
    "steps": "Step",
    "choices": "Choice",
    "dispatches": "Dispatch",
}
_STRUCTS = {
    "expressions": "Expression",
    "slots": "Slot",
    "bindings": "Binding",
    "results": "Result",
    "matrix": "MatrixShape",
    "rows": "Rows",
}
_ENUMS = {
    "opcode": "Opcode",
    "conversion": "Conversion",
    "kind": "BindingKind",
    "memory": "Memory",
    "device_class": "DeviceClass",
    "operands": "MatrixType",
    "elements": "Elements",
}
_NUMBER_LISTS = {"dim_order": "Uint8", "arenas": "Uint64"}  # any other is of Uint32


def build_plan(document: Document) -> bytes:
    """`document` has the schema's fields, as flatc's JSON does."""
    builder = _PlanBuilder()
    builder.buffer.Finish(builder.table("Plan", document), _IDENTIFIER)
    return bytes(builder.buffer.Output())


class _PlanBuilder:
    def __init__(self) -> None:
        self.buffer = Builder(1 << 16)
        self._offsets: dict[tuple[str, str], int] = {}  # of each list and string that is stored

    def table(self, name: str, fields: Document) -> int:
        # What a table points to is written before it, and a struct within it.
        values = {field: self._value(name, field, value) for field, value in fields.items()}
        getattr(_generated, f"{name}Start")(self.buffer)
        for field, value in values.items():
            stored = self._struct(field, value) if isinstance(value, dict) else value
            getattr(_generated, f"{name}Add{_camel_case(field)}")(self.buffer, stored)
        return int(getattr(_generated, f"{name}End")(self.buffer))

    def _value(self, table: str, field: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return self._list(table, field, value)
        if isinstance(value, dict) and field in _TABLES:
            return self.table(_TABLES[field], value)
        if isinstance(value, str):
            return _enum_value(field, value) if field in _ENUMS else self._string(value)
        return value

    def _string(self, text: str) -> int:
        if ("", text) not in self._offsets:
            self._offsets["", text] = self.buffer.CreateString(text)
        return self._offsets["", text]

    def _struct(self, field: str, members: Document) -> int:
        named = {
            name[0] + _camel_case(name)[1:]: _enum_value(name, v) if isinstance(v, str) else v
            for name, v in members.items()
        }
        return int(getattr(_generated, f"Create{_STRUCTS[field]}")(self.buffer, **named))

    def _list(self, table: str, field: str, items: Any) -> int:
        if field in _TABLES:
            return self._new_list(table, field, items)
        key = field, repr(items)
        if key not in self._offsets:
            self._offsets[key] = self._new_list(table, field, items)
        return self._offsets[key]

    def _new_list(self, table: str, field: str, items: Any) -> int:
        has_offsets = field in _TABLES or any(isinstance(each, str) for each in items)
        items = [self._value(table, field, each) for each in items] if has_offsets else items
        getattr(_generated, f"{table}Start{_camel_case(field)}Vector")(self.buffer, len(items))
        kind = "UOffsetTRelative" if has_offsets else _NUMBER_LISTS.get(field, "Uint32")
        for each in reversed(items):  # a FlatBuffer grows towards its start
            if field in _STRUCTS:
                self._struct(field, each)
            else:
                getattr(self.buffer, f"Prepend{kind}")(each)
        return int(self.buffer.EndVector())


@cache
def _camel_case(field: str) -> str:
    return field.title().replace("_", "")


def _enum_value(field: str, name: str) -> int:
    return int(getattr(getattr(_generated, _ENUMS[field]), "None_" if name == "None" else name))
