"""Finds the parts of a model that no exported method uses."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch.export import ExportedProgram
from torch.nn import Module

_MOST_NAMED = 4


def warnings_about_unexported(model: Any, programs: Iterable[ExportedProgram]) -> list[str]:
    used = {address for program in programs for address in _addresses_read_by(program)}
    names = list(_unused_modules(model, used, ""))
    return [f"the file leaves out {listed(names)}, which no method uses"] if names else []


def listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _addresses_read_by(program: ExportedProgram) -> Iterator[int]:
    """Yields those of its weights. Tied weights have several names, and one address."""
    names = program.graph_signature.inputs_to_parameters
    for node in program.graph.find_nodes(op="placeholder"):
        if node.users and node.name in names:
            yield program.state_dict[names[node.name]].data_ptr()


def _unused_modules(module: Module, used: set[int], name: str) -> Iterator[str]:
    """Yields the names of the largest modules of which no weight is used."""
    addresses = {each.data_ptr() for each in module.parameters()}
    if addresses and not addresses & used:
        yield name
    elif not addresses <= used:
        for own, child in module.named_children():
            yield from _unused_modules(child, used, f"{name}.{own}".lstrip("."))
