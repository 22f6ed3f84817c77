"""The decoded weight of a quantized layer is a copy. A write to it would be lost, so it fails."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_WRITING_METHODS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"}
_HARMLESS = {"requires_grad_", "detach_", "share_memory_"}


def read_only(weight: Tensor) -> Tensor:
    """Returns a tensor that raises when it is written. A trace gets the weight as it is."""
    is_traced = torch.compiler.is_compiling() or type(weight) is not Tensor
    return weight if is_traced else weight.as_subclass(DecodedWeight)


class DecodedWeight(Tensor):
    """Its views are read-only too. Whatever is computed from it is a plain tensor."""

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(isinstance(each, cls) for each in _written_by(function, args, kwargs)):
            raise RuntimeError(
                "this layer is quantized, and its weight is a decoded copy, so a write to it would "
                "be lost. Change the float model, such as by merging an adapter, before you "
                "quantize it. Or assign `layer.weight = new_weight`, which quantizes that"
            )
        with torch._C.DisableTorchFunctionSubclass():
            memory = {_address(each) for each in tree_leaves(args) if isinstance(each, cls)}
            args, kwargs = tree_map_only(cls, lambda each: each.as_subclass(Tensor), (args, kwargs))

        def guarded(result: Tensor) -> Tensor:
            is_view = type(result) is Tensor and _address(result) in memory
            return result.as_subclass(cls) if is_view else result

        return tree_map_only(Tensor, guarded, function(*args, **kwargs))


def _address(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None


def _written_by(function: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    name = getattr(function, "__name__", "")
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in _HARMLESS
    sets_data = name == "__set__" and function.__self__ is Tensor.data
    writes_first = is_in_place or sets_data or name in _WRITING_METHODS or kwargs.get("inplace")
    # torch.nn.init passes its tensor by keyword.
    first = [*args, *kwargs.values()][:1] if writes_first else []
    return tree_leaves([first, kwargs.get("out")])
