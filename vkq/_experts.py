"""Gives transformers' mixtures of experts linear layers, which quantize and export.

Their own forward loops over the experts that the data picks, and their weights are bare 3-D
parameters. Here each such parameter becomes one layer, with the experts' rows one below the other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter

from vkq._errors import unsupported_release
from vkq._module_copy import with_own_tables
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
    return (is_marked and "down_proj" in module._parameters) or type(module).__name__ in _OWN_FORMS


def has_own_form_of_experts(model: Module) -> bool:
    return any(type(each).__name__ in _OWN_FORMS for each in model.modules())


def with_expert_layers(experts: Any) -> Module:
    """Returns a copy with linear layers, which shares the weights unless they are transposed."""
    if convert := _OWN_FORMS.get(type(experts).__name__):
        return convert(experts)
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
    slots, experts, rows = chosen.shape[1], chosen.flatten(), _for_each_choice(x, chosen)
    if self.has_gate:
        hidden = self._apply_gate(self.gate_up_proj(rows, experts))
    else:
        hidden = self.act_fn(self.up_proj(rows, experts))
    results = self.down_proj(hidden, experts)
    if self.has_post_expert_norm:
        results = self._apply_post_expert_norm(results, experts)
    return torch.sum(results.unflatten(0, (-1, slots)) * shares[..., None], 1).to(x.dtype)


def _for_each_choice(x: Tensor, chosen: Tensor) -> Tensor:
    """Repeats each token's row for each expert that it has chosen."""
    return x[:, None].expand(-1, chosen.shape[1], -1).flatten(0, 1)


class _Llama4Block(Module):
    """A share scales an expert's input, not its result. transformers runs every expert."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.router, self.shared_expert = block.router, block.shared_expert
        self.act_fn, own = block.experts.act_fn, block.experts
        self.gate_up_proj = ExpertLinear(own.gate_up_proj.mT, None, shares_inputs=True)
        self.down_proj = ExpertLinear(own.down_proj.mT, None, shares_inputs=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.flatten(0, -2)
        logits = self.router(x)[1]
        scores, chosen = logits.topk(self.router.top_k)
        rows = _for_each_choice(x, chosen) * scores.sigmoid().flatten()[:, None]
        gates, ups = self.gate_up_proj(rows, chosen.flatten()).chunk(2, -1)
        results = self.down_proj(ups * self.act_fn(gates), chosen.flatten())
        return self.shared_expert(x) + results.unflatten(0, (-1, chosen.shape[1])).sum(1), logits


class _DbrxExperts(Module):
    has_gate, has_post_expert_norm = True, False

    def __init__(self, experts: Any) -> None:
        super().__init__()
        own = experts.mlp
        gates, ups, downs = (
            w.unflatten(0, (own.moe_num_experts, -1)) for w in (own.w1, own.v1, own.w2)
        )
        self.gate_up_proj = ExpertLinear(torch.cat([gates, ups], 1), None, shares_inputs=True)
        self.down_proj = ExpertLinear(downs.mT, None, shares_inputs=False)
        self.act_fn = own.activation_fn

    def _apply_gate(self, both: Tensor) -> Any:
        gates, ups = both.chunk(2, -1)
        return self.act_fn(gates) * ups

    def forward(self, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
        return _forward(self, x.flatten(0, 1), chosen, shares).view_as(x)


class _JetMoeRouter(Module):
    """It leaves the rows in their order, and gives each one's expert in place of their counts."""

    def __init__(self, router: Any) -> None:
        super().__init__()
        self.layer, self.top_k = router.layer, router.top_k

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        logits = self.layer(x).float()
        scores, chosen = logits.topk(self.top_k)
        rows, shares = torch.arange(x.shape[0] * self.top_k), scores.softmax(1).to(x.dtype)
        return rows, rows // self.top_k, shares.flatten(), chosen.flatten(), logits


# The families that do not use transformers' common form of experts, by the class to replace.
_OWN_FORMS: dict[str, Callable[[Any], Module]] = {
    "Llama4TextMoe": _Llama4Block,
    "DbrxExperts": _DbrxExperts,
    "JetMoeTopKGating": _JetMoeRouter,
    "JetMoeParallelExperts": lambda own: ExpertLinear(own.weight, None, shares_inputs=False),
}
