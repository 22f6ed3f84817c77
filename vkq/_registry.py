"""A table whose entries are the files of a package, so that adding one touches no other file."""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Registry(Generic[_T]):
    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[str, _T] = {}

    def register(self, name: str) -> Callable[[_T], _T]:
        """Returns the decorator with which one of the package's files adds its entry."""

        def add(entry: _T) -> _T:
            self._entries[name] = entry
            return entry

        return add

    def all(self) -> Mapping[str, _T]:
        """Returns every entry by its name, once each of the package's files has been imported."""
        for module in pkgutil.iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")
        return self._entries
