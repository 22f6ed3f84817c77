"""Notes what a model's attributes hold, to find what a call has changed, and to undo that."""

import inspect
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from vkq._tracing.unknown import Unknown

_BOOKKEEPING = set(vars(Module())) - {"training"}  # parameters, buffers, submodules and hooks
# Their objects, such as loggers and graphs, lead to much that is not the model's.
_LIBRARIES = {*sys.stdlib_module_names, "torch"} - {"__main__"}
_ABSENT = object()


@dataclass(frozen=True, eq=False)
class Place:
    """Where a value lies: `container[key]`."""

    attribute: str  # the dotted name through which the model reaches it
    container: Any
    key: Any

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.container), self.key

    @property
    def value(self) -> Any:
        return _items_of(self.container).get(self.key, _ABSENT)


@dataclass(frozen=True)
class Change:
    place: Place
    keeps_type: bool = True  # false where a tensor has replaced None, for example


class _SavedContainer:
    """A list, a deque, a set or a dictionary, with the items that it holds at present."""

    def __init__(self, container: Any, place: Place | None, module_path: str = "") -> None:
        """A module's own dictionaries have no place."""
        self._container, self._place, self._module_path = container, place, module_path
        self._items = _items_of(container)

    def contents(self) -> Iterator[tuple[Place, Any]]:
        for key, value in self._items.items():
            if self._place or key not in _BOOKKEEPING:
                yield self._place_of(key), value

    def _place_of(self, key: Any) -> Place:
        name = self._place.attribute if self._place else f"{self._module_path}.{key}".lstrip(".")
        return Place(name, self._container, key)

    def changes(self) -> Iterator[Change]:
        now = _items_of(self._container)
        if self._place and now.keys() != self._items.keys():
            yield Change(self._place)
            return
        for key in self._items | now:
            before, after = self._items.get(key, _ABSENT), now.get(key, _ABSENT)
            if not _is_same(before, after):
                yield Change(self._place_of(key), keeps_type=type(before) is type(after))

    def restore(self) -> None:
        now, saved = _items_of(self._container), self._items
        if list(now) == list(saved) and all(now[key] is saved[key] for key in saved):
            return
        self._container.clear()
        if isinstance(self._container, dict | set):
            self._container.update(saved)
        else:
            self._container.extend(saved.values())


class SavedAttributes:
    """The attributes and the buffers of a model's modules, and all that they hold in turn."""

    def __init__(self, model: Module) -> None:
        self._containers = [
            _SavedContainer(dictionary, None, path)
            for path, module in model.named_modules()
            for dictionary in (vars(module), module._buffers)
        ]
        self._tensors: list[tuple[Place, Tensor, int]] = []
        seen = {id(vars(module)) for module in model.modules()}
        waiting = deque(each for saved in self._containers for each in saved.contents())
        while waiting:
            place, value = waiting.popleft()
            if isinstance(value, Unknown):
                continue
            if isinstance(value, Tensor):
                self._tensors.append((place, value, _writes_to(value)))
            elif isinstance(value, tuple):  # an item can be replaced only with the whole
                waiting.extend((place, item) for item in value)
            elif inspect.ismethod(value):
                waiting.append((place, value.__self__))
            elif (container := _container_of(value)) is not None and id(container) not in seen:
                seen.add(id(container))
                self._containers.append(_SavedContainer(container, place))
                waiting.extend(self._containers[-1].contents())

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for _, tensor, _ in self._tensors]

    def changes(self) -> Iterator[Change]:
        """Yields each place that holds something else now, or whose tensor has been written."""
        for each in self._containers:
            yield from each.changes()
        for place, tensor, writes in self._tensors:
            if _writes_to(tensor) != writes:
                yield Change(place)

    def restore(self) -> None:
        """Puts every value back in its place. It leaves the elements of tensors as they are."""
        for each in self._containers:
            each.restore()


def _container_of(value: Any) -> Any:
    """Returns the value itself, an object's dictionary, or None if it is not looked into."""
    if isinstance(value, list | deque | dict | set):
        return value
    is_a_librarys = type(value).__module__.partition(".")[0] in _LIBRARIES
    if is_a_librarys and not isinstance(value, Module | SimpleNamespace):
        return None
    attributes = getattr(value, "__dict__", None)
    return attributes if isinstance(attributes, dict) else None


def _items_of(container: Any) -> dict[Any, Any]:
    if isinstance(container, set):
        return {each: each for each in container}
    return dict(container if isinstance(container, dict) else enumerate(container))


def _writes_to(tensor: Tensor) -> int:
    """Returns PyTorch's count of the writes in place, which an inference tensor lacks."""
    return 0 if tensor.is_inference() else tensor._version


def _is_same(a: Any, b: Any) -> bool:
    """Whether they are one object, equal numbers or names, or equal views of one tensor."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is Tensor:
        return not a.is_sparse and a.dtype == b.dtype and a.is_set_to(b)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return isinstance(a, int | float | str | torch.device) and a == b
