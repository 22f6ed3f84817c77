"""What a command gets for its MODEL."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from torch.export import ExportedProgram

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Exported:
    program: ExportedProgram
    example: Call | None
    # Gives the example's results from the model itself, called as transformers calls it.
    original_results: Callable[[], Any] | None = None
    warnings: list[str] = field(default_factory=list)
    distance: dict[str, Any] | None = None  # from the float model, if there is one
    allowance: float = 0.0  # the relative error that the export itself may add to those results
    constant_methods: dict[str, Any] | None = None
    tokenizer: Any = None  # to write beside the file
