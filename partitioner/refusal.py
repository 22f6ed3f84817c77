"""Why a node stays on the CPU."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Refusal:
    """A node that stays on the CPU, with the reason and the line of the model."""

    node: str
    operator: str
    reason: str
    source: str = field(default="", compare=False)  # the line of the model that it comes from

    def __str__(self) -> str:
        return f"{self.node} ({self.operator}) stays on the CPU: {self.reason}"
