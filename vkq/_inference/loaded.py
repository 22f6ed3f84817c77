"""A .pte that is loaded in this process, with errors that name their cause."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from executorch.runtime import Runtime
from torch import Tensor

import vkq._api as vkq
from vkq._cli.contents import read_program
from vkq._cli.output import CommandError
from vkq._format.program import constants_of


class LoadedProgram:
    def __init__(self, path: Path, data: Path | None) -> None:
        self.path, self._data = path, data
        self.methods = {each["name"]: each for each in read_program(path).methods}
        self._program: Any = None

    def numbers(self, name: str) -> list[int]:
        """What a constant method returns. Empty if there is no such."""
        values = constants_of(self.methods[name]) if name in self.methods else None
        return list(map(int, values or []))

    def input_sizes(self, name: str) -> list[list[int]]:
        """The largest, of each input."""
        method = self.methods[name]
        return [method["values"][index]["val"].get("sizes") for index in method["inputs"]]

    def load(self, name: str) -> Callable[..., Tensor]:
        """The method, as a function that gives its first result."""
        self._program = self._program or Runtime.get().load_program(self.path, data_path=self._data)
        method = _checked(lambda: self._program.load_method(name))
        return lambda *inputs: _checked(lambda: method.execute(inputs))[0]


def _checked(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except RuntimeError as error:
        raise CommandError(vkq.last_error() or str(error)) from error
