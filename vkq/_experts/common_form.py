"""The experts of most families, which transformers writes in one form."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from vkq._errors import unsupported_release
from vkq._experts.layer import ExpertLinear, for_each_choice
from vkq._module_copy import with_own_tables

# What transformers' `use_experts_implementation` gives a class of experts.
_MARKS = ("is_transposed", "has_gate", "has_post_expert_norm", "_apply_gate")


def has_common_form(module: Module) -> bool:
    return any(hasattr(module, name) for name in _MARKS) and "down_proj" in module._parameters


def with_linear_layers(experts: Any) -> Module:
    """Returns a copy in which each 3-D parameter is an `ExpertLinear`."""
    if missing := [name for name in _MARKS if not hasattr(experts, name)]:
        raise unsupported_release("transformers", f"its experts have no {missing[0]}")
    routed: Any = with_own_tables(experts)
    routed.__class__ = _routed_class(experts.__class__)
    for name in ("gate_up_proj" if experts.has_gate else "up_proj", "down_proj"):
        weights = routed._parameters.pop(name)
        biases = routed._parameters.pop(f"{name}_bias", None)
        by_row = weights.mT if experts.is_transposed else weights
        routed.add_module(name, ExpertLinear(by_row, biases, shares_inputs=name != "down_proj"))
    return routed  # type: ignore[no-any-return]


@cache
def _routed_class(original: type) -> type:
    """It keeps the family's own activation, which is a method."""
    return type(original.__name__, (original,), {"forward": routed_forward})


def routed_forward(self: Any, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """x is [tokens, K]. The router has given each token some experts, and their shares."""
    slots, experts, rows = chosen.shape[1], chosen.flatten(), for_each_choice(x, chosen)
    if self.has_gate:
        hidden = self._apply_gate(self.gate_up_proj(rows, experts))
    else:
        hidden = self.act_fn(self.up_proj(rows, experts))
    results = self.down_proj(hidden, experts)
    if self.has_post_expert_norm:
        results = self._apply_post_expert_norm(results, experts)
    return torch.sum(results.unflatten(0, (-1, slots)) * shares[..., None], 1).to(x.dtype)
