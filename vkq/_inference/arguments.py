"""Checks a call's arguments against what a method declares, and lays them out as it expects.

ExecuTorch checks only a tensor's total size, and takes its memory to be in the exported dim order.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, treespec_loads

from vkq._format.flatc import Document
from vkq._format.program import dtype_of

_SCALARS = {"Int": int, "Double": float, "Bool": bool}


def flattened(method: Document, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Returns a call's arguments in the method's order. Keywords and dictionaries go by name."""
    parts = tree_leaves(args, is_leaf=lambda each: isinstance(each, Mapping))
    if not kwargs and not any(isinstance(each, Mapping) for each in parts):
        return parts
    structure = treespec_loads(method["container_meta_type"]["encoded_inp_str"])
    try:
        return list(structure.flatten_up_to((tuple(args), kwargs)))
    except ValueError as error:
        example = structure.unflatten([...] * structure.num_leaves)
        exported = ", ".join(
            [*map(repr, example[0]), *(f"{k}={v!r}" for k, v in example[1].items())]
        )
        call = f"{method['name']}({exported.replace('Ellipsis', '...')})"
        raise TypeError(f"the arguments do not match {call}, as which it was exported") from error


def as_declared(method: str, declared: list[Document], flat: Sequence[Any]) -> list[Any]:
    """Returns the arguments as the method expects them, or raises an error that names one."""
    if len(flat) != len(declared):
        noun = "input" if len(declared) == 1 else "inputs"
        raise TypeError(f"{method} takes {len(declared)} {noun}, not {len(flat)}")
    arguments = []
    for index, (wanted, value) in enumerate(zip(declared, flat, strict=True)):
        name = f"input {index} of {method}"
        if wanted["val_type"] == "Tensor":
            value = _as_tensor(name, wanted["val"], value)
        elif (kind := _SCALARS.get(wanted["val_type"])) and not isinstance(value, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")
        arguments.append(value)
    return arguments


def _as_tensor(name: str, declared: Document, value: Any) -> Tensor:
    tensor = torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not of type {type(value).__name__}")
    dtype, wanted = str(tensor.dtype).removeprefix("torch."), dtype_of(declared)
    if dtype != wanted:
        raise ValueError(f"{name} has the dtype {dtype}, and was exported as {wanted}")

    shape, bounds = list(tensor.shape), declared["sizes"]
    if declared["shape_dynamism"] == "STATIC" and shape != bounds:
        raise ValueError(f"{name} has the shape {shape}, and was exported as {bounds}")
    if len(shape) != len(bounds) or any(a > b for a, b in zip(shape, bounds, strict=True)):
        raise ValueError(f"{name} has the shape {shape}, and was exported for up to {bounds}")

    laid_out = torch.empty_permuted(shape, declared["dim_order"], dtype=tensor.dtype, device="meta")
    is_plain = tensor.is_cpu and not tensor.is_conj() and not tensor.is_neg()
    if is_plain and tensor.stride() == laid_out.stride():
        return tensor.detach()
    return torch.empty_like(laid_out, device="cpu").copy_(tensor.detach())


def without_updated_inputs(method: Document, given: list[Any], results: Sequence[Any]) -> list[Any]:
    """ExecuTorch returns each input that the method has changed first. This writes those back."""
    structure = json.loads(method["container_meta_type"]["encoded_out_str"])[1]
    count = len(results) - _leaf_count(structure)
    for place, result in zip(method["outputs"][:count], results, strict=False):
        torch.as_tensor(given[method["inputs"].index(place)]).detach().copy_(result)
    return list(results[count:])


def _leaf_count(structure: Document) -> int:
    """Reads pytree's JSON, since loading it would need the classes of the results."""
    return sum(map(_leaf_count, structure["children_spec"])) if structure["type"] else 1
