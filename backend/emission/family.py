"""How kernel families offer to run an operation.

An operation is first prepared, once: its operands are put into the layouts that kernels read, and
its weights are packed. That gives a problem. Each family that is a candidate for the operation
then gets the same problem, so every choice of a step reads the same buffers.
"""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Guard
from vkq.backend.emission import families
from vkq.backend.ir.operation import Operation
from vkq.backend.target.tuning import Tuning

Problem = TypeVar("Problem")
Configuration = TypeVar("Configuration")


class KernelFamily(ABC, Generic[Problem, Configuration]):
    # Higher ones are tried first. Among the lowest, one must need no guard.
    priority = 0

    @abstractmethod
    def configurations(self, problem: Problem, tuning: Tuning) -> Sequence[Configuration]:
        """Tiles, workgroup sizes and the like, best first. Empty if the family does not apply."""

    def guard(self, problem: Problem, configuration: Configuration) -> Guard:
        """What the device and the call's sizes must offer."""
        return Guard()

    @abstractmethod
    def emit(self, problem: Problem, configuration: Configuration) -> Iterable[Dispatch]:
        """The dispatches that solve the problem."""


# Takes the emitter, an operation and its results. Yields a problem for each step.
Preparation: TypeAlias = Callable[..., Iterable[Any]]
_P = TypeVar("_P", bound=Preparation)
_F = TypeVar("_F", bound=type[KernelFamily[Any, Any]])

_preparations: dict[type[Operation], Preparation] = {}
_candidates: dict[type[Operation], list[KernelFamily[Any, Any]]] = defaultdict(list)


def prepares(*operations: type[Operation]) -> Callable[[_P], _P]:
    def register(preparation: _P) -> _P:
        _preparations.update(dict.fromkeys(operations, preparation))
        return preparation

    return register


def candidate_for(*operations: type[Operation]) -> Callable[[_F], _F]:
    def register(family: _F) -> _F:
        for operation in operations:
            _candidates[operation].append(family())
        return family

    return register


def preparation_of(operation: Operation) -> Preparation:
    _import_families()
    return _preparations[type(operation)]


def candidates_for(operation: Operation) -> list[KernelFamily[Any, Any]]:
    _import_families()
    return sorted(_candidates[type(operation)], key=lambda family: -family.priority)


@cache
def _import_families() -> None:
    for module in pkgutil.iter_modules(families.__path__):
        import_module(f"{families.__name__}.{module.name}")
