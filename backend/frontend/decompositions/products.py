"""Products that are a matrix product with a little around it."""

from typing import Any

import torch
from torch import Tensor

from vkq.backend.frontend.registry import decomposes


@decomposes("aten.addmv")
def addmv(bias: Tensor, matrix: Tensor, vector: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(bias, vector[None], matrix.T, beta=beta, alpha=alpha)[0]


@decomposes("aten.addbmm")
def addbmm(bias: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(bias, x.transpose(0, 1).flatten(1), y.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes("aten._trilinear")
def bilinear(x: Tensor, weight: Tensor, y: Tensor, *dimensions: Any) -> Any:
    """Only in the form that `functional.bilinear` gives it."""
    if [list(each) for each in dimensions[:4]] != [[1, 3], [0], [1, 2], [2, 3]]:
        return NotImplemented
    by_output = (y @ weight.flatten(0, 1).T).unflatten(1, weight.shape[:2])
    return (by_output * x.unsqueeze(1)).sum(2)


@decomposes("vkq.expert_linear")
def expert_linear(x: Tensor, weight: Tensor, experts: Tensor, columns: int) -> Tensor:
    """For widths that the kernel does not take. It copies each chosen expert's weight."""
    chosen: Tensor = weight.unflatten(0, (-1, columns))[experts]
    return (chosen * x.unsqueeze(1)).sum(2)


@decomposes("transformers.grouped_mm_fallback", "aten._grouped_mm")
def grouped_product(x: Tensor, weights: Tensor, ends: Tensor | None, *rest: Any) -> Any:
    """[rows, K] by [experts, K, N]. The rows are sorted by expert, and `ends` says how."""
    if ends is None or (x.dim(), weights.dim()) != (2, 3) or any(each is not None for each in rest):
        return NotImplemented
    experts = torch.searchsorted(ends, torch.arange(x.shape[0]), right=True)
    count, _, columns = weights.shape
    by_row = weights.transpose(1, 2).flatten(0, 1)
    result = torch.ops.vkq.expert_linear(x, by_row, experts.clamp(max=count - 1), columns)
    return torch.where(experts[:, None] < count, result, 0.0)
