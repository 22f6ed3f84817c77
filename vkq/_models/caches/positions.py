"""Checks that a decoder's call continues the conversation that its caches hold."""

import torch
from torch import Tensor

from vkq._ops.state import check


class Positions(torch.nn.Module):
    """A call's positions must be consecutive, and start at or before the end of the last call.

    A recurrent state cannot go back, so with `can_go_back=False` a call must start at that end.
    Position 0 always starts a new conversation.
    """

    written: Tensor  # [1]: how many positions of the caches belong to the present conversation

    def __init__(self, context: int, can_go_back: bool) -> None:
        super().__init__()
        self._context, self._can_go_back = context, can_go_back
        self.register_buffer("written", torch.zeros(1, dtype=torch.int64), persistent=False)

    def checked(self, given: Tensor) -> Tensor:
        """Returns the positions, or fails the call and names the one that is wrong."""
        is_inside = (given >= 0) & (given < self._context)
        outside = f"position {{}} lies outside the context of {self._context} tokens"
        positions = check(given, is_inside, outside, given)

        places = torch.arange(given.shape[0])
        is_first = places == 0
        has_a_past = ~is_first | (positions == 0) | (self.written > 0)
        no_past = "position {} follows nothing: a conversation starts at position 0"
        positions = check(positions, has_a_past, no_past, positions)

        # The first position follows the last call's last one.
        in_this_call = given.index_select(0, (places - 1).clamp(min=0))
        previous = torch.where(is_first, self.written - 1, in_this_call)
        goes_back = positions <= previous if self._can_go_back else positions == 0
        follows = (positions - 1 == previous) | (is_first & (goes_back | (positions == 0)))
        gap = "position {} does not follow {}"
        if not self._can_go_back:
            gap += ", and a recurrent state can go back only to position 0"
        return check(positions, follows, gap, positions, previous)

    def advance(self, positions: Tensor) -> None:
        self.written.copy_(positions[-1:] + 1)

    def forget(self) -> None:
        """Ends the conversation, so that the next call must start at position 0."""
        self.written.zero_()
