"""Gives transformers' mixtures of experts linear layers, which quantize and export.

Their own forward loops over the experts that the data picks, and their weights are bare 3-D
parameters. Here each such parameter becomes one layer, with the experts' rows one below the other.
"""

import copy
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter

from vkq._errors import unsupported_release
from vkq._ops.experts import expert_linear

# What transformers' `use_experts_implementation` gives a class of experts.
_MARKS = ("is_transposed", "has_gate", "has_post_expert_norm", "_apply_gate")


class ExpertLinear(Linear):
    def __init__(self, weights: Tensor, biases: Parameter | None, shares_inputs: bool) -> None:
        """From [experts, N, K] and [experts, N]."""
        count, self.columns, depth = weights.shape
        super().__init__(depth, count * self.columns, bias=False, device="meta")
        self.weight = Parameter(weights.detach().flatten(0, 1).contiguous(), weights.requires_grad)
        self.biases = biases
        self.shares_inputs = shares_inputs  # whether an input means the same to every expert

    def forward(self, x: Tensor, experts: Tensor) -> Tensor:  # type: ignore[override]
        result: Tensor = expert_linear(x, self.weight, experts, self.columns)
        return result if self.biases is None else result + self.biases[experts]


def holds_bare_experts(module: Module) -> bool:
    is_marked = any(hasattr(module, name) for name in _MARKS)
    return is_marked and "down_proj" in module._parameters


def with_expert_layers(experts: Any) -> Module:
    """Returns a copy with linear layers, which shares the weights unless they are transposed."""
    if missing := [name for name in _MARKS if not hasattr(experts, name)]:
        raise unsupported_release("transformers", f"its experts have no {missing[0]}")
    routed: Any = copy.copy(experts)
    routed.__class__ = _routed_class(experts.__class__)
    routed._parameters, routed._modules = dict(experts._parameters), dict(experts._modules)
    for name in ("gate_up_proj" if experts.has_gate else "up_proj", "down_proj"):
        weights = routed._parameters.pop(name)
        biases = routed._parameters.pop(f"{name}_bias", None)
        by_row = weights.mT if experts.is_transposed else weights
        routed.add_module(name, ExpertLinear(by_row, biases, shares_inputs=name != "down_proj"))
    return routed  # type: ignore[no-any-return]


def replace_experts(model: Module) -> None:
    for name, module in list(model.named_modules()):
        if name and holds_bare_experts(module):
            model.set_submodule(name, with_expert_layers(module))


@cache
def _routed_class(original: type) -> type:
    """It keeps the family's own activation, which is a method."""
    return type(original.__name__, (original,), {"forward": _forward})


def _forward(self: Any, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """x is [tokens, K]. The router has given each token some experts, and their shares."""
    slots, experts = chosen.shape[1], chosen.flatten()
    rows = x[:, None].expand(-1, slots, -1).flatten(0, 1)
    if self.has_gate:
        hidden = self._apply_gate(self.gate_up_proj(rows, experts))
    else:
        hidden = self.act_fn(self.up_proj(rows, experts))
    results = self.down_proj(hidden, experts)
    if self.has_post_expert_norm:
        results = self._apply_post_expert_norm(results, experts)
    return torch.sum(results.unflatten(0, (-1, slots)) * shares[..., None], 1).to(x.dtype)
