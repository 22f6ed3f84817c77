"""A model once it is quantized and traced, and before it is lowered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from torch.export import ExportedProgram

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Method:
    """A program, and what `vkq verify` needs to try it."""

    program: ExportedProgram
    example: Call | None
    # Gives the example's results from the model itself, called as transformers calls it.
    original_results: Callable[[], Any] | None = None
    allowance: float = 0.0  # the relative error that the export itself may add to those results
    # Fills the buffers that the example's call reads, as another method would have.
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Traced:
    methods: dict[str, Method]
    warnings: list[str] = field(default_factory=list)
    distance: dict[str, Any] | None = None  # from the float model, if there is one
    widened: dict[str, str] = field(default_factory=dict)
    kv_cache: str | None = None
    constant_methods: dict[str, Any] = field(default_factory=dict)
    # The configuration, the tokenizer and the like: whatever has `save_pretrained`.
    companions: list[Any] = field(default_factory=list)
    prepare_for_runners: Callable[[Path], str | None] = lambda _folder: None  # as a kind's

    @property
    def programs(self) -> dict[str, ExportedProgram]:
        return {name: method.program for name, method in self.methods.items()}
