"""A stand-in for a value, which shows whether a module's answer depends on that value."""

from typing import Any, NoReturn

from torch import Tensor
from torch.utils._pytree import tree_leaves


class Unknown:
    """Whatever is computed from it is unknown too, so a counter or a log works as before.

    A branch on it raises, and so does a write of it into a tensor.
    """

    def _unknown(self, *_: Any, **__: Any) -> Any:
        return self

    def _refuse(self, *_: Any) -> NoReturn:
        raise LookupError("the value is unknown")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # a library asks what kind of object this is
            raise AttributeError(name)
        return self

    def __format__(self, _: str) -> str:
        return "?"

    __call__ = __getitem__ = __setitem__ = __delitem__ = __neg__ = __abs__ = _unknown
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _unknown
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _unknown
    __eq__ = __ne__ = _unknown
    __bool__ = __iter__ = __hash__ = _refuse

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> "Unknown":
        name = getattr(function, "__name__", "").partition(".")[0]
        is_in_place = name.endswith("_") and not name.endswith("__")
        first = args[0] if args and (is_in_place or name == "__setitem__") else None
        written = tree_leaves([first, (kwargs or {}).get("out")])
        if any(isinstance(each, Tensor) for each in written):
            cls()._refuse()
        return cls()
