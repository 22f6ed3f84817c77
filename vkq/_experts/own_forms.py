"""The experts of Llama 4, DBRX and JetMoE, which do not use transformers' common form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from vkq._experts.common_form import routed_forward
from vkq._experts.layer import ExpertLinear, for_each_choice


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
        rows = for_each_choice(x, chosen) * scores.sigmoid().flatten()[:, None]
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
        return routed_forward(self, x.flatten(0, 1), chosen, shares).view_as(x)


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


# By the name of the class to replace.
OWN_FORMS: dict[str, Callable[[Any], Module]] = {
    "Llama4TextMoe": _Llama4Block,
    "DbrxExperts": _DbrxExperts,
    "JetMoeTopKGating": _JetMoeRouter,
    "JetMoeParallelExperts": lambda own: ExpertLinear(own.weight, None, shares_inputs=False),
}
