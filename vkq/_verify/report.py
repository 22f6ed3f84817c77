"""What verify returns."""

from __future__ import annotations

from dataclasses import dataclass

from torch.fx import Node

from vkq.backend.frontend.registry import name_of
from vkq.partitioner.refusal import Refusal
from vkq.partitioner.source_lines import source_line


@dataclass(frozen=True)
class Mismatch:
    """A node whose result on the device is not eager's. It prints as a report."""

    node: str
    operator: str
    source: str
    error: float  # the norm of the difference, over the norm of eager's result
    detail: str
    kernels: tuple[str, ...] = ()
    fused: tuple[str, ...] = ()  # other nodes that the same dispatches compute

    @staticmethod
    def at(
        node: Node,
        error: float,
        detail: str,
        kernels: tuple[str, ...] = (),
        fused: tuple[str, ...] = (),
    ) -> Mismatch:
        return Mismatch(node.name, name_of(node), source_line(node), error, detail, kernels, fused)

    def __str__(self) -> str:
        facts = {
            "source": self.source,
            "error": f"{self.error:.3g} of the result's norm; {self.detail}",
            "kernels": ", ".join(self.kernels),
            "fused with": ", ".join(self.fused),
        }
        lines = [f"  {name + ':':<12}{text}" for name, text in facts.items() if text]
        return "\n".join([f"{self.node} ({self.operator}) is the first node to go wrong", *lines])


@dataclass(frozen=True)
class Verification:
    """What `verify` returns. It is true if the device agrees with eager, or has a `mismatch`."""

    mismatch: Mismatch | None
    compared: int  # results that were read from the device
    refusals: tuple[Refusal, ...]

    @property
    def ok(self) -> bool:
        return self.mismatch is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.mismatch:
            return str(self.mismatch)
        return (
            f"the device agrees with eager (results compared: {self.compared}, "
            f"nodes on the CPU: {len(self.refusals)})"
        )


class WentWrong(Exception):
    def __init__(self, mismatch: Mismatch) -> None:
        self.mismatch = mismatch
