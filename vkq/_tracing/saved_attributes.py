"""Notes what a model's attributes hold, to find what a call has changed, and to undo that."""

import inspect
import operator
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from vkq._tracing.unknown import Unknown

_BOOKKEEPING = set(vars(Module())) - {"training"}  # parameters, buffers, submodules and hooks
# Their objects, such as loggers and graphs, lead to much that is not the model's.
_LIBRARIES = {*sys.stdlib_module_names, "torch"} - {"__main__"}
_LARGEST_ARRAY = 1 << 20  # elements. A larger one is data, and is not copied.
_ATOMS = (int, float, str, bytes, type(None))
_ABSENT = object()


class _Slots:
    """An object's slots, which it reads and writes as a dictionary would."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def as_dict(self) -> dict[str, Any]:
        members = (each for kind in type(self._owner).__mro__ for each in vars(kind).values())
        names = (each.__name__ for each in members if inspect.ismemberdescriptor(each))
        return {name: getattr(self._owner, name) for name in names if hasattr(self._owner, name)}

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._owner, name, value)

    def clear(self) -> None:
        for name in self.as_dict():
            object.__delattr__(self._owner, name)

    def update(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self[name] = value


@dataclass(frozen=True, eq=False)
class Place:
    """Where a value lies: `container[key]`."""

    attribute: str  # the dotted name through which the model reaches it
    container: Any
    key: Any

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
            if not isinstance(value, _ATOMS) and (self._place or key not in _BOOKKEEPING):
                yield self._place_of(key), value

    def _place_of(self, key: Any) -> Place:
        name = self._place.attribute if self._place else f"{self._module_path}.{key}".lstrip(".")
        return Place(name, self._container, key)

    def _is_untouched(self) -> bool:
        now, saved = _items_of(self._container), self._items
        return list(now) == list(saved) and all(map(operator.is_, now.values(), saved.values()))

    def changes(self) -> Iterator[Change]:
        if self._is_untouched():
            return
        now = _items_of(self._container)
        if self._place and now.keys() != self._items.keys():
            yield Change(self._place)
            return
        for key in self._items | now:
            before, after = self._items.get(key, _ABSENT), now.get(key, _ABSENT)
            if not _is_same(before, after):
                yield Change(self._place_of(key), keeps_type=type(before) is type(after))

    def restore(self) -> None:
        if self._is_untouched():
            return
        self._container.clear()
        if isinstance(self._container, list | deque):
            self._container.extend(self._items.values())
        else:
            self._container.update(self._items)


class SavedAttributes:
    """The attributes, buffers and forward hooks of a model's modules, and all that they hold.

    `whole` adds the submodules, the parameters and the hooks before a call, which quantizing a
    layer changes.
    """

    def __init__(self, model: Module, whole: bool = False) -> None:
        members = ["_buffers", "_modules", "_parameters"] if whole else ["_buffers"]
        self._containers = [
            _SavedContainer(dictionary, None, path)
            for path, module in model.named_modules()
            for dictionary in (vars(module), *(vars(module)[name] for name in members))
        ]
        # transformers installs hooks in a first call, and notes that in an attribute.
        self._hooks = [
            _SavedContainer(hooks, None)
            for module in model.modules()
            for name, hooks in vars(module).items()
            if name in _BOOKKEEPING and name.startswith("_forward" if whole else "_forward_hooks")
        ]
        self._tensors: list[tuple[Place, Tensor, int]] = []
        self._arrays: list[tuple[Place, Any, Any]] = []
        self._save_contents(seen=set(map(id, model.modules())))

    def _save_contents(self, seen: set[int]) -> None:
        waiting = deque(each for saved in self._containers for each in saved.contents())
        while waiting:
            place, value = waiting.popleft()
            if isinstance(value, Unknown):
                continue
            if isinstance(value, Tensor):
                self._tensors.append((place, value, _writes_to(value)))
            elif type(value) is np.ndarray and value.size <= _LARGEST_ARRAY:
                self._arrays.append((place, value, value.copy()))
            elif isinstance(value, tuple):  # an item can be replaced only with the whole
                waiting.extend((place, item) for item in value)
            elif inspect.ismethod(value):
                waiting.append((place, value.__self__))
            elif id(value) not in seen and (container := _container_of(value)) is not None:
                seen.add(id(value))
                self._containers.append(_SavedContainer(container, place))
                waiting.extend(self._containers[-1].contents())

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for _, tensor, _ in self._tensors]

    def _written_arrays(self) -> list[tuple[Place, Any, Any]]:
        return [
            (p, now, saved) for p, now, saved in self._arrays if now.tobytes() != saved.tobytes()
        ]

    def changes(self) -> Iterator[Change]:
        """Yields each place that holds something else now, or has been written into."""
        for each in self._containers:
            yield from each.changes()
        for place, tensor, writes in self._tensors:
            if _writes_to(tensor) != writes:
                yield Change(place)
        yield from (Change(place) for place, _, _ in self._written_arrays())

    def restore(self) -> None:
        """Puts every value back in its place. It leaves the elements of tensors as they are."""
        for each in [*self._containers, *self._hooks]:
            each.restore()
        for _, array, saved in self._written_arrays():
            array[...] = saved


def _container_of(value: Any) -> Any:
    """Returns the value itself, an object's dictionary, or None if it is not looked into."""
    if isinstance(value, list | deque | dict | set):
        return value
    is_a_librarys = type(value).__module__.partition(".")[0] in _LIBRARIES
    if is_a_librarys and not isinstance(value, Module | SimpleNamespace):
        return None
    attributes = getattr(value, "__dict__", None)
    if isinstance(attributes, dict):
        return attributes
    return _Slots(value) if hasattr(type(value), "__slots__") else None


def _items_of(container: Any) -> dict[Any, Any]:
    if isinstance(container, _Slots):
        return container.as_dict()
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
