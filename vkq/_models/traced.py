"""What a command gets for its MODEL."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from torch.export import ExportedProgram

from vkq._cli.output import CommandError

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Method:
    program: ExportedProgram
    example: Call | None
    # Gives the example's results from the model itself, called as transformers calls it.
    original_results: Callable[[], Any] | None = None
    allowance: float = 0.0  # the relative error that the export itself may add to those results
    # Fills the buffers that the example's call reads, as another method would have.
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Exported:
    methods: dict[str, Method]
    warnings: list[str] = field(default_factory=list)
    distance: dict[str, Any] | None = None  # from the float model, if there is one
    constant_methods: dict[str, Any] | None = None
    tokenizer: Any = None  # to write beside the file
    # What else prepares a call, such as a feature extractor. It goes into the tokenizer's folder.
    companions: list[Any] = field(default_factory=list)

    @property
    def programs(self) -> dict[str, ExportedProgram]:
        return {name: method.program for name, method in self.methods.items()}

    def tokenizer_files(self) -> dict[str, bytes]:
        """Returns the content of each file of the tokenizer's folder, by its path within it."""
        if self.tokenizer is None:
            return {}
        with tempfile.TemporaryDirectory() as folder:
            try:
                for each in filter(None, [*self.companions, self.tokenizer]):
                    each.save_pretrained(folder)
            except Exception as error:  # the tokenizers library raises nothing narrower
                raise CommandError(f"the tokenizer cannot be saved in {folder}: {error}") from error
            paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
            return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
