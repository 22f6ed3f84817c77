"""One linear layer that holds the weights of all the experts."""

from torch import Tensor
from torch.nn import Linear, Parameter

from vkq._ops.experts import expert_linear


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


def for_each_choice(x: Tensor, chosen: Tensor) -> Tensor:
    """Repeats each token's row for each expert that it has chosen."""
    return x[:, None].expand(-1, chosen.shape[1], -1).flatten(0, 1)
