"""Lets a decoder recognize what another method of its file has just returned."""

import torch
from torch import Tensor


class LastResult(torch.nn.Module):
    """Holds a method's latest result, of [1, rows, width], in buffers that the methods share."""

    states: Tensor
    length: Tensor

    def __init__(self, example: Tensor, most_rows: int) -> None:
        super().__init__()
        empty = example.new_zeros(1, most_rows, example.shape[2])
        self.register_buffer("states", empty, persistent=False)
        self.register_buffer("length", torch.zeros(1, dtype=torch.int64), persistent=False)

    def write(self, result: Tensor) -> None:
        self.states.index_copy_(1, torch.arange(result.shape[1]), result)
        self.length.fill_(result.shape[1])

    def first_rows(self, count: int) -> Tensor:
        return self.states.narrow(1, 0, count)

    def equals(self, given: Tensor) -> Tensor:
        """Returns one boolean, of the shape [1]."""
        held = self.first_rows(given.shape[1])
        agrees = (held == given) | (held.isnan() & given.isnan())
        return agrees.all() & (self.length == given.shape[1])
