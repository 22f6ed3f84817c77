"""The table of lowerings. It is the only list of supported operators."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

Lowering: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
# Operators that ExecuTorch would decompose before the partitioner sees them.
KEPT_WHOLE: set[str] = set()
# Stand-ins for those operators live here. See partitioner/stand_ins.py.
STAND_IN_NAMESPACE = "vkq_whole"


def lowers(*operators: str, keep_whole: bool = False) -> Callable[[_F], _F]:
    """Registers a function of the plan and the operator's arguments, in its schema's order.

    Operators go by name, so that those of optional packages need no import.
    """

    def register(lowering: _F) -> _F:
        LOWERINGS.update(dict.fromkeys(operators, lowering))
        KEPT_WHOLE.update(operators if keep_whole else ())
        return lowering

    return register


def operator_name(target: Any) -> str:
    """Such as "aten.add.Tensor" or "aten.relu", for an edge or an ATen operator."""
    schema = getattr(target, "_schema", None)
    if schema is None:
        return str(getattr(target, "__name__", target))
    namespace, name = schema.name.split("::")
    if namespace == STAND_IN_NAMESPACE:
        return str(name.replace("__", "."))
    return ".".join(filter(None, [namespace, name, schema.overload_name]))
