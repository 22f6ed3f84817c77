"""The tables of lowerings and decompositions. They are the only list of supported operators."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

import torch
from torch import SymBool
from torch._export.passes.replace_view_ops_with_view_copy_ops_pass import get_view_copy_of_view_op
from torch.fx import Node

from vkq.backend.frontend import decompositions, lowerings

Lowering: TypeAlias = Callable[..., Any]
Decomposition: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Lowering)

_lowerings: dict[str, Lowering] = {}
_decompositions: dict[str, Decomposition] = {}
_complex_decompositions: dict[str, Decomposition] = {}
_kept_whole: set[str] = set()

_STEPWISE = {"floor", "ceil", "trunc", "round", "isin", "bucketize", "searchsorted"}

# Stand-ins for the operators that are kept whole live here. See partitioner/stand_ins.py.
STAND_IN_NAMESPACE = "vkq_whole"


def lowers(*operators: str, keep_whole: bool = False) -> Callable[[_F], _F]:
    """Registers a function of the graph and the operator's arguments, in its schema's order.

    Operators go by name, so that those of optional packages need no import.
    """
    return _registering(_lowerings, operators, keep_whole)


def decomposes(*operators: str, keep_whole: bool = False) -> Callable[[_F], _F]:
    """Registers a function that computes the operator from others, in plain PyTorch.

    It takes the arguments in the schema's order, with floats in fp32. It serves where there is no
    lowering, or the lowering refuses. `NotImplemented` lets that refusal stand.
    """
    return _registering(_decompositions, operators, keep_whole)


def decomposes_complex(*operators: str, keep_whole: bool = False) -> Callable[[_F], _F]:
    """The same for a call with a complex argument or result, which is then a `Complex`."""
    return _registering(_complex_decompositions, operators, keep_whole)


def _registering(
    table: dict[str, Any], operators: Sequence[str], keep_whole: bool
) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        table.update(dict.fromkeys(operators, function))
        _kept_whole.update(operators if keep_whole else ())
        return function

    return register


@cache
def _import_all() -> None:
    """Each module registers its own operators when it is imported."""
    for package in (lowerings, decompositions):
        for module in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{module.name}")


def all_lowerings() -> Mapping[str, Lowering]:
    _import_all()
    return _lowerings


def all_decompositions(*, of_complex: bool = False) -> Mapping[str, Decomposition]:
    _import_all()
    return _complex_decompositions if of_complex else _decompositions


def is_stepwise(node: Node) -> bool:
    """Whether it compares or rounds, so that it needs a half-precision operand as eager has it."""
    namespace, _, operator = name_of(node).partition(".")
    return namespace == "aten" and operator.partition(".")[0] in _STEPWISE


def is_known(operator: str) -> bool:
    """Whether some calls of it can be delegated."""
    tables = all_lowerings(), all_decompositions(), all_decompositions(of_complex=True)
    return any(operator in table for table in tables)


def is_kept_whole(operator: str) -> bool:
    """Whether it is known, but ExecuTorch would decompose it before partitioning."""
    return is_known(operator) and operator in _kept_whole


def copying_form(target: Any) -> Any:
    """Such as `permute_copy` for `permute`. The edge dialect has no views."""
    if target is torch.ops.aten._unsafe_view.default:
        return torch.ops.aten.view_copy.default
    return (hasattr(target, "_schema") and get_view_copy_of_view_op(target._schema)) or target


def operator_name(target: Any) -> str:
    """Such as "aten.add.Tensor" or "aten.relu", for an edge or an ATen operator."""
    schema = getattr(target, "_schema", None)
    if schema is None:
        return str(getattr(target, "__name__", target))
    namespace, name = schema.name.split("::")
    if namespace == STAND_IN_NAMESPACE:
        namespace, name = name.split("__", 1)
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
