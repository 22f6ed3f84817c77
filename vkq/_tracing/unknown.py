"""A stand-in for a value, which shows whether a module's answer depends on that value."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


class Unknown:
    """Whatever is computed from it is unknown too, so a counter or a log works as before.

    A branch on it raises, and so does a write of it into a tensor.
    """

    def _unknown(self, *_: Any, **__: Any) -> Any:
        return Unknown()

    def _refuse(self, *_: Any) -> NoReturn:
        raise LookupError("this reads what an earlier call has left")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # a library asks what kind of object this is
            raise AttributeError(name)
        return Unknown()

    def __format__(self, _: str) -> str:
        return "?"

    __call__ = __getitem__ = __setitem__ = __delitem__ = __neg__ = __abs__ = _unknown
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _unknown
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _unknown
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __bool__ = __iter__ = __hash__ = _refuse

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0]
        is_in_place = name.endswith("_") and not name.endswith("__")
        first = args[0] if args and (is_in_place or name == "__setitem__") else None
        written = tree_leaves([first, (kwargs or {}).get("out")])
        if any(isinstance(each, Tensor) and not isinstance(each, Unknown) for each in written):
            Unknown()._refuse()
        return Unknown()


class _UnknownTensor(Unknown, Tensor):
    """It passes `isinstance(x, Tensor)`. PyTorch would crash on one that only claimed to."""

    __hash__ = object.__hash__  # type: ignore[assignment]


class _UnknownObject(Unknown):
    """It passes for an instance of its class, and knows the last item if this call appended it."""

    def __init__(self, kind: type) -> None:
        self._kind = kind
        self._last: Any = Unknown()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def append(self, item: Any) -> None:
        self._last = item

    def __getitem__(self, key: Any) -> Any:
        return self._last if key == -1 else Unknown()


def unknown_like(value: Any) -> Unknown:
    if isinstance(value, Tensor):
        return torch.empty(0).as_subclass(_UnknownTensor)
    return _UnknownObject(type(value))
