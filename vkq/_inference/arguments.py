"""Checks a call's arguments against what a method declares, and lays them out as it expects.

ExecuTorch checks only a tensor's total size, and takes its memory to be in the exported dim order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vkq._format.flatc import Document
from vkq._format.program import dtype_of

_SCALARS = {"Int": int, "Double": float, "Bool": bool}


def as_declared(method: str, declared: list[Document], given: Sequence[Any]) -> list[Any]:
    """Returns the arguments as a flat list, or raises an error that names the wrong one."""
    flat = tree_leaves(given)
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
