"""The linear layers of a mixture of experts."""

import torch
from torch import Tensor


@torch.library.custom_op("vkq::expert_linear", mutates_args=())
def expert_linear(x: Tensor, weight: Tensor, experts: Tensor, columns: int) -> Tensor:
    """Each row of x goes through the expert that `experts` names, which gives [rows, columns].

    The weight is the experts' [columns, K], one below the other.
    """
    weights, result = weight.unflatten(0, (-1, columns)), x.new_empty(*experts.shape, columns)
    for expert in experts.unique().tolist():
        if not 0 <= expert < len(weights):
            raise IndexError(f"there is no expert {expert} among {len(weights)}")
        result[experts == expert] = x[experts == expert] @ weights[expert].T
    return result


@expert_linear.register_fake
def _results_like(x: Tensor, weight: Tensor, experts: Tensor, columns: int) -> Tensor:
    return x.new_empty(*experts.shape, columns)
