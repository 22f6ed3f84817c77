"""The linear layers of a mixture of experts."""

from typing import Any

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


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, weight, experts, ctx.columns = inputs
    ctx.save_for_backward(weight, experts)


def _gradient_of_rows(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """Ranking layers by their errors needs the gradient of `x`, and none of the weight."""
    if ctx.needs_input_grad[1]:
        raise RuntimeError("vkq's expert layers cannot be trained")
    weight, experts = ctx.saved_tensors
    transposed = weight.unflatten(0, (-1, ctx.columns)).mT.flatten(0, 1)
    return expert_linear(gradient, transposed, experts, weight.shape[1]), None, None, None


expert_linear.register_autograd(_gradient_of_rows, setup_context=_keep_for_backward)
