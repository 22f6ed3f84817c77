"""Notes what a model's attributes hold, to find what a call has changed, and to undo that."""

import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from torch import Tensor
from torch.nn import Module

_DEPTH = 3  # of containers and objects within an attribute
_BOOKKEEPING = set(vars(Module())) - {"training"}  # parameters, buffers, submodules and hooks


class SavedAttributes:
    """Knows values by their identity, so a write into a tensor is no change."""

    def __init__(self, model: Module) -> None:
        self._modules = [
            (path, module, attributes_of(module)) for path, module in model.named_modules()
        ]
        self._containers = [
            _SavedContainer(_dotted(path, name), container, copy.copy(container))
            for path, _, attributes in self._modules
            for name, value in attributes.items()
            for container in _containers_in(value, _DEPTH)
        ]

    def changed(self) -> list[str]:
        """Returns the dotted names of the attributes that hold something else now."""
        names = [each.attribute for each in self._containers if each.has_changed()]
        for path, module, saved in self._modules:
            now = attributes_of(module)
            names += [_dotted(path, n) for n in now if n not in saved or now[n] is not saved[n]]
        return list(dict.fromkeys(names))

    def restore(self) -> None:
        for _, module, saved in self._modules:
            for added in attributes_of(module).keys() - saved.keys():
                del vars(module)[added]
            vars(module).update(saved)
        for each in self._containers:
            each.restore()


@dataclass(frozen=True)
class _SavedContainer:
    attribute: str  # through which it is reached
    container: Any
    contents: Any

    def has_changed(self) -> bool:
        return list(map(id, _items(self.container))) != list(map(id, _items(self.contents)))

    def restore(self) -> None:
        if not self.has_changed():
            return
        self.container.clear()
        if isinstance(self.container, dict):
            self.container.update(self.contents)
        else:
            self.container.extend(self.contents)


def attributes_of(module: Module) -> dict[str, Any]:
    """Returns those that PyTorch does not keep track of."""
    return {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}


def _containers_in(value: Any, depth: int) -> Iterator[Any]:
    """Yields each list, deque and dictionary. A plain object has its attributes in one."""
    is_opaque = callable(value) or isinstance(value, Tensor | ModuleType)
    if depth == 0 or is_opaque:
        return
    is_container = isinstance(value, list | deque | dict | tuple)
    container = value if is_container else getattr(value, "__dict__", ())
    if isinstance(container, list | deque | dict):
        yield container
    for item in _items(container):
        yield from _containers_in(item, depth - 1)


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
