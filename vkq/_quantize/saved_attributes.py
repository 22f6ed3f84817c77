"""Notes what a model's attributes hold, to find what a call has changed, and to undo that."""

import inspect
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

_DEPTH = 3  # of containers and objects within an attribute
_BOOKKEEPING = set(vars(Module())) - {"training"}  # parameters, buffers, submodules and hooks
_ABSENT = object()


@dataclass(frozen=True)
class Change:
    """`container[key]` holds something else now, or a container whose keys have changed."""

    attribute: str  # the dotted name through which it is reached
    container: Any
    key: Any
    keeps_type: bool


class SavedAttributes:
    """A write into a tensor is no change, since the attribute still has the same memory."""

    def __init__(self, model: Module) -> None:
        self._modules = [
            (path, module, {n: _Saved(value, _DEPTH) for n, value in attributes_of(module).items()})
            for path, module in model.named_modules()
        ]

    def changes(self) -> Iterator[Change]:
        for path, module, saved in self._modules:
            for name in saved | attributes_of(module):
                before = saved.get(name, _Saved(_ABSENT, 0))
                yield from before.changes(f"{path}.{name}" if path else name, vars(module), name)

    def restore(self) -> None:
        for _, module, saved in self._modules:
            for added in attributes_of(module).keys() - saved.keys():
                del vars(module)[added]
            vars(module).update({name: each.restored() for name, each in saved.items()})


class _Saved:
    """A value, with the items that it holds at present."""

    def __init__(self, value: Any, depth: int) -> None:
        self._value = value
        self._container: Any = _container_of(value) if depth else ()
        self._items = {key: _Saved(x, depth - 1) for key, x in _items_of(self._container).items()}

    def changes(self, attribute: str, parent: Any, key: Any) -> list[Change]:
        """Compares this value with the one that is now at `parent[key]`."""
        now = parent.get(key, _ABSENT) if isinstance(parent, dict) else parent[key]
        if not _is_same(now, self._value):
            return [Change(attribute, parent, key, type(now) is type(self._value))]
        if _items_of(self._container).keys() != self._items.keys():
            return [Change(attribute, parent, key, keeps_type=True)]
        if isinstance(self._container, set):  # its items are its keys
            return []
        inner = [
            change
            for inner_key, item in self._items.items()
            for change in item.changes(attribute, self._container, inner_key)
        ]
        if inner and isinstance(self._container, tuple):  # its items cannot be replaced
            return [Change(attribute, parent, key, all(each.keeps_type for each in inner))]
        return inner

    def restored(self) -> Any:
        """Puts the value's items back, and returns it."""
        saved = {key: item.restored() for key, item in self._items.items()}
        now = _items_of(self._container)
        if list(now) != list(saved) or any(now[key] is not saved[key] for key in saved):
            self._container.clear()
            if isinstance(self._container, dict | set):
                self._container.update(saved)
            else:
                self._container.extend(saved.values())
        return self._value


def attributes_of(module: Module) -> dict[str, Any]:
    """Returns those that PyTorch does not keep track of."""
    return {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}


def _container_of(value: Any) -> Any:
    """Returns the value itself, a plain object's dictionary, or () if it is not looked into."""
    if isinstance(value, list | deque | dict | set | tuple):
        return value
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return () if is_code or isinstance(value, Tensor | Module) else getattr(value, "__dict__", ())


def _items_of(container: Any) -> dict[Any, Any]:
    if isinstance(container, set):
        return {each: each for each in container}
    return dict(container if isinstance(container, dict) else enumerate(container))


def _is_same(a: Any, b: Any) -> bool:
    """Whether they are one object, equal numbers or names, or equal views of one tensor."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is Tensor:
        return not a.is_sparse and a.dtype == b.dtype and a.is_set_to(b)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return isinstance(a, int | float | str | torch.device) and a == b
