"""A graph as text. docs/internals/architecture.md explains the notation.

input %x: float32[2, 8]
%0: float32[2, 8] = Pointwise(term=maximum(%x[2, 8], 0.0))  # relu
output relu = %0[2, 8]
"""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import torch

from vkq.backend.ir.formats import Format
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import Expression
from vkq.backend.ir.terms import COORDINATES, Call, Computed, FaultNumber, Literal, Term, nodes
from vkq.backend.ir.values import Storage, Value

_SIZE_FORMS = {
    "Add": "({} + {})",
    "Subtract": "({} - {})",
    "Multiply": "{}*{}",
    "FloorDivide": "({} // {})",
    "Modulo": "({} % {})",
    "Minimum": "min({}, {})",
    "Maximum": "max({}, {})",
    "Equal": "({} == {})",
    "LessEqual": "({} <= {})",
    "ToReal": "real({})",
    **{f"Real{name}": f"{name.lower()}({{}})" for name in ("Floor", "Round", "ToWord")},
    **{
        f"Real{name}": f"real_{name.lower()}({{}}, {{}})"
        for name in ("Add", "Multiply", "Divide", "Power", "Maximum")
    },
}
_INPUT_FORMS = {"InputSize": "{}.size({})", "InputInteger": "{}", "InputElement": "{}[{}]"}


def graph_text(graph: Graph) -> str:
    return "".join(f"{line}\n" for line in Printer(graph).lines())


class Printer:
    """Names storages in the order in which it meets them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names: dict[Storage, str] = {COORDINATES: "iota"}
        self._counts: Counter[str] = Counter()
        for port in graph.inputs:
            if isinstance(port.value, Value):
                self._names[port.value.storage] = f"%{port.name}"
        self._names |= {state.value.storage: f"%{state.name}" for state in graph.states}

    def lines(self) -> Iterator[str]:
        graph = self._graph
        for port in graph.inputs:
            value = port.value
            yield f"input {self._declaration(value) if isinstance(value, Value) else port.name}"
        for state in graph.states:
            yield f"state {self._declaration(state.value)}"
        for condition in dict.fromkeys(check.condition for check in graph.checks):
            yield f"check {self.text(condition)}"
        yield from map(self.task, graph.tasks)
        for storage, (host, offset) in graph.aliases.items():
            yield f"alias {self._name(storage)} = {self._name(host)} + {offset} bytes"
        for state in graph.states:
            yield f"update %{state.name} = {self.text(state.updated)}"
        for port in graph.outputs:
            yield f"output {port.name} = {self.text(port.value)}"

    def task(self, task: Task) -> str:
        results = ", ".join(map(self._declaration, task.results))
        only_if = "" if task.only_if == 1 else f" if {self.text(task.only_if)}"
        return f"{results} = {self.text(task.operation)}{only_if}  # {task.origin.name}"

    def text(self, item: Any) -> str:
        """Of a size, a view, a term, an operation, or anything that an operation holds."""
        if isinstance(item, Value):
            return self._name(item.storage) + self._layout(item)
        if isinstance(item, Expression):
            return self._size(item)
        if isinstance(item, Call | Literal | Computed):
            return self._term(item)
        if isinstance(item, Enum | Format):
            return item.name
        if isinstance(item, torch.Tensor):
            return f"{str(item.dtype).removeprefix('torch.')}{list(item.shape)}"
        if isinstance(item, tuple):
            return f"({', '.join(map(self.text, item))})"
        return self._record(item) if is_dataclass(item) else str(item)

    def _record(self, record: Any) -> str:
        """Without the fields that are absent or have their defaults."""
        given = []
        for field in fields(record):
            value = getattr(record, field.name)
            if field.repr and (
                isinstance(value, torch.Tensor) or value not in (None, field.default)
            ):
                given.append(f"{field.name}={self.text(value)}")
        return f"{type(record).__name__}({', '.join(given)})"

    def _name(self, storage: Storage) -> str:
        if storage not in self._names:
            prefix = "%" if storage.data is None else "const"
            name = f"{prefix}{self._counts[prefix]}"
            self._names[storage] = name if storage.data is None else f"{name}:{storage.format.name}"
            self._counts[prefix] += 1
        return self._names[storage]

    def _declaration(self, value: Value) -> str:
        return f"{self._name(value.storage)}: {value.format.name}{self._layout(value)}"

    def _layout(self, value: Value) -> str:
        shape = f"[{', '.join(map(self.text, value.shape))}]"
        if value.has_order(range(value.rank)):
            return shape
        offset = "" if value.offset == 0 else f"; {self.text(value.offset)}"
        return f"{shape}{{{', '.join(map(self.text, value.strides))}{offset}}}"

    def _size(self, size: Expression) -> str:
        if size.opcode in _INPUT_FORMS and isinstance(size.a, int):
            return _INPUT_FORMS[size.opcode].format(self._graph.inputs[size.a].name, size.b)
        return _SIZE_FORMS[size.opcode].format(self.text(size.a), self.text(size.b))

    def _term(self, term: Term) -> str:
        """A call that is used twice gets a name, or the text could grow exponentially."""
        calls = [part for part in nodes(term) if isinstance(part, Call)]
        uses = Counter(argument for call in calls for argument in call.arguments)
        texts: dict[Term, str] = {}
        definitions: list[str] = []
        for part in nodes(term):
            if not isinstance(part, Call):
                texts[part] = self._leaf(part)
                continue
            texts[part] = f"{part.function}({', '.join(texts[each] for each in part.arguments)})"
            if uses[part] > 1:
                name = f"t{len(definitions)}"
                definitions.append(f"{name} = {texts[part]}; ")
                texts[part] = name
        return "".join(definitions) + texts[term]

    def _leaf(self, leaf: Literal | Computed | Value) -> str:
        if not isinstance(leaf, Literal):
            return "computed" if isinstance(leaf, Computed) else self.text(leaf)
        if isinstance(leaf, FaultNumber):
            return repr(leaf.message)
        if leaf.is_float:
            (number,) = struct.unpack("<f", struct.pack("<I", leaf.word))
            return str(float(f"{number:.7g}"))
        return self.text(leaf.word)
