"""Operators with which a model guards its state: a check with a message, and a reset."""

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

_library = torch.library.Library("vkq", "FRAGMENT")
_library.define("check(Tensor x, Tensor holds, str message, Tensor[] values) -> Tensor")
_library.define("was_reset(str buffer) -> Tensor")


def check(x: Tensor, holds: Tensor, message: str, *values: Tensor) -> Tensor:
    """Returns `x`, and fails the call unless all of `holds` is true.

    Up to two integer `values` fill the message's "{}", from the element that fails. They and
    `holds` broadcast to `x`. Only a check whose result is used stays in an exported program.
    """
    checked: Tensor = torch.ops.vkq.check(x, holds, message, values)
    return checked


def _check(x: Tensor, holds: Tensor, message: str, values: list[Tensor]) -> Tensor:
    if not is_fake(holds) and not holds.all():
        failing = ~holds.expand_as(x)
        shown = [int(each.expand_as(x)[failing][0]) for each in values]
        raise RuntimeError(message.format(*shown) if shown else message)
    # Other backends get these operators instead. They have no message, but fail on the index -1.
    return x + x.new_zeros(1).index_select(0, torch.where(holds.all(), 0, -1)[None])[0]


def _was_reset(_buffer: str) -> Tensor:
    """On a device, it is true in the first call after `fresh_state` has asked for a reset."""
    return torch.tensor(False)


_library.impl("check", _check, "CompositeImplicitAutograd")
_library.impl("was_reset", _was_reset, "CompositeExplicitAutograd")
torch.library.register_fake(
    "vkq::was_reset", lambda _: torch.empty((), dtype=torch.bool), lib=_library
)
