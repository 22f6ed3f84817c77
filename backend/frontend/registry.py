"""The table of lowerings. It is the only list of supported operators."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from torch import SymBool
from torch.fx import Node

from vkq.backend.frontend import lowerings

Lowering: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Lowering)

_lowerings: dict[str, Lowering] = {}
_kept_whole: set[str] = set()

# Stand-ins for the operators that are kept whole live here. See partitioner/stand_ins.py.
STAND_IN_NAMESPACE = "vkq_whole"


def lowers(*operators: str, keep_whole: bool = False) -> Callable[[_F], _F]:
    """Registers a function of the graph and the operator's arguments, in its schema's order.

    Operators go by name, so that those of optional packages need no import.
    """

    def register(lowering: _F) -> _F:
        _lowerings.update(dict.fromkeys(operators, lowering))
        _kept_whole.update(operators if keep_whole else ())
        return lowering

    return register


@cache
def all_lowerings() -> Mapping[str, Lowering]:
    """By operator. Each module in lowerings/ registers its own when it is imported."""
    for module in pkgutil.iter_modules(lowerings.__path__):
        import_module(f"{lowerings.__name__}.{module.name}")
    return _lowerings


def is_kept_whole(operator: str) -> bool:
    """Whether it has a lowering, but ExecuTorch would decompose it before partitioning."""
    return operator in all_lowerings() and operator in _kept_whole


def operator_name(target: Any) -> str:
    """Such as "aten.add.Tensor" or "aten.relu", for an edge or an ATen operator."""
    schema = getattr(target, "_schema", None)
    if schema is None:
        return str(getattr(target, "__name__", target))
    namespace, name = schema.name.split("::")
    if namespace == STAND_IN_NAMESPACE:
        return str(name.replace("__", "."))
    return ".".join(filter(None, [namespace, name, schema.overload_name]))


def call_of(node: Node) -> tuple[Any, Sequence[Any], dict[str, Any]]:
    """A node's operator and arguments. Functionalization wraps an operator that mutates."""
    if getattr(node.target, "__name__", "") != "auto_functionalized_v2":
        return node.target, node.args, dict(node.kwargs)
    given: dict[str, Any] = dict(node.kwargs)
    arguments = {name: value for name, value in given.items() if not name.startswith("_")}
    mutated = [
        name[1:].removesuffix("_base_index") for name in given if name.endswith("_base_index")
    ]
    views = len(given) - len(arguments) - len(mutated) > 1
    if views or len(mutated) != len(given["_all_bases"]):
        return node.target, node.args, given  # it mutates a view, which has no lowering
    bases = {name: given["_all_bases"][given[f"_{name}_base_index"]] for name in mutated}
    return node.args[0], (), arguments | bases


def name_of(node: Node) -> str:
    return operator_name(call_of(node)[0])


def is_assertion(node: Node) -> bool:
    """An assertion on sizes, or a comparison that only such assertions read."""
    if isinstance(node.meta.get("val"), SymBool):
        return all(name_of(user) == "aten._assert_scalar" for user in node.users)
    return name_of(node).startswith(("aten._assert_scalar", "aten.sym_constrain_range"))
