"""Reads a user's data: one batch, or a DataLoader or any other iterable of them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.export import Dim
from torch.nn import Module
from torch.utils._pytree import tree_leaves

# One batch: the model's only argument, a tuple of its arguments, or its keyword arguments.
# A model with several parts may get a function instead, which runs each of them once.
Batch: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any] | Callable[[], object]

_LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class Example:
    """A batch, as the arguments of a call and any labels."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    labels: Any = None

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in tree_leaves([self.args, self.kwargs]) if isinstance(each, Tensor)]

    @property
    def size(self) -> int:
        return next((len(each) for each in self.tensors if each.dim()), 1)

    def run(self, model: Callable[..., Any]) -> Any:
        return model(*self.args, **self.kwargs)


def is_one_batch(data: object) -> bool:
    return isinstance(data, Tensor | tuple | Mapping | str) or not isinstance(data, Iterable)


def arguments_in(batch: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Returns a batch as the positional and the keyword arguments of a call."""
    if isinstance(batch, Mapping):
        return (), dict(batch)
    if isinstance(batch, Tensor | tuple):
        return batch if isinstance(batch, tuple) else (batch,), {}
    raise TypeError(
        "a batch to calibrate on must be a tensor, a tuple of arguments or a dict of keyword "
        f"arguments, not a {type(batch).__name__}. calibration_tokens() makes one of text"
    )


def examples_in(model: Module, batches: Iterable[Any]) -> Iterator[Example]:
    """Yields each batch with its labels apart. Raises ValueError if there is no batch."""
    is_empty = True
    for batch in batches:
        is_empty = False
        yield _example(model, batch)
    if is_empty:
        raise ValueError("the data needs at least one batch")


def _example(model: Module, batch: Any) -> Example:
    """A DataLoader gives a list. In that, all that `forward` does not require is labels."""
    args, kwargs = arguments_in(tuple(batch) if isinstance(batch, list) else batch)
    parameters = inspect.signature(model.forward).parameters
    required = {name for name, each in parameters.items() if each.default is each.empty}
    if key := next((k for k in _LABEL_KEYS if k in kwargs and k not in required), None):
        labels = kwargs.pop(key)
        return Example(args, kwargs, labels)
    if any(each.kind == each.VAR_POSITIONAL for each in parameters.values()):
        return Example(args, kwargs)
    taken = [n for n, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    count = max(len(required.intersection(taken)), 1) if isinstance(batch, list) else len(taken)
    rest = args[count:]
    return Example(args[:count], kwargs, rest[0] if len(rest) == 1 else rest or None)


def shapes_that_vary(model: Module, example: Example, examples: Sequence[Example]) -> Any:
    """Returns `dynamic_shapes` for the first dimensions, and any in which the examples differ."""
    shapes = torch.export.ShapesCollection()
    if any(len(each.tensors) != len(example.tensors) for each in examples):
        raise ValueError("every batch must have the same arguments")
    alike = zip(*(each.tensors for each in examples), strict=True)
    for tensor, others in zip(example.tensors, alike, strict=True):
        if any(each.dim() != tensor.dim() for each in others):
            raise ValueError(f"every batch needs {tensor.dim()} dimensions where one has them")
        differs = [any(each.shape[d] != n for each in others) for d, n in enumerate(tensor.shape)]
        varying = [d for d in range(tensor.dim()) if (d == 0 or differs[d]) and tensor.shape[d] > 1]
        shapes[tensor] = dict.fromkeys(varying, Dim.AUTO)
    return shapes.dynamic_shapes(model, example.args, example.kwargs)
