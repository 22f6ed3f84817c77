"""A .pte that is loaded in this process: its methods, their state, and what it says of itself."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from executorch.runtime import Runtime

from vkq._errors import DeviceError
from vkq._files.companions import weights_of
from vkq._files.folders import check_readable
from vkq._format import BACKEND_ID, INPUT_NAMES, KIND, TASK
from vkq._format.program import ProgramFile, calls_of
from vkq._format.tasks import TRANSCRIPTION
from vkq._inference.arguments import as_declared, flattened, without_updated_inputs
from vkq.backend.native import fresh_state, last_error

_T = TypeVar("_T")


class LoadedProgram:
    """Loads each method at its first use. Two of these share no state."""

    def __init__(self, path: Path, data: Path | None = None) -> None:
        for each in filter(None, [path, data]):
            check_readable(each)
        file = ProgramFile(path)
        self.path, self.constants = path, file.constant_methods
        self.has_candidates = file.has_candidates
        self.methods = {m["name"]: m for m in file.methods if m["name"] not in self.constants}
        self.absolute_path, self._version = path.absolute(), _version_of(path)
        self._data = (weights := weights_of(path, data)) and weights.absolute()
        self._program = self._open()
        self._awaiting_reset: set[str] = set()
        self._last_loaded: str | None = None

    def _is_unchanged(self) -> bool:
        return self.absolute_path.exists() and _version_of(self.absolute_path) == self._version

    def _open(self) -> Any:
        if not self._is_unchanged():
            raise ValueError(f"{self.path}: has changed since it was loaded, so load it again")
        runtime = Runtime.get()
        return _checked(lambda: runtime.load_program(self.absolute_path, data_path=self._data))

    def constant(self, name: str, default: Any = None) -> Any:
        """Returns the first value of a constant method."""
        return self.constants.get(name, [default])[0]

    @property
    def kind(self) -> str | None:
        return self.constant(KIND) or self._unrecorded()[0]

    @property
    def task(self) -> str | None:
        return self.constant(TASK) or self._unrecorded()[1]

    @property
    def main_input(self) -> str:
        """transformers' name for the first input, such as "input_ids"."""
        unrecorded = "input_features" if "get_max_samples" in self.constants else "input_ids"
        return str(self.constant(INPUT_NAMES, unrecorded))

    def _unrecorded(self) -> tuple[str | None, str | None]:
        """Returns the kind and the task of a file that has only the metadata of a runner."""
        if "get_max_samples" in self.constants:
            kind = "encoder_decoder" if "encoder" in self.methods else "audio"
            return kind, TRANSCRIPTION
        if "get_max_seq_len" not in self.constants:
            return None, None
        if "encoder" in self.methods:
            return "encoder_decoder", "text2text-generation"
        if "vision_encoder" in self.methods:
            return "vision_language", "image-text-to-text"
        return "decoder", "text-generation"

    def input_sizes(self, name: str) -> list[list[int]]:
        """Returns the largest shape of each of a method's inputs."""
        return [each["val"].get("sizes") for each in self._inputs_of(name)]

    def output_sizes(self, name: str) -> list[list[int]]:
        method = self._method(name)
        return [method["values"][index]["val"].get("sizes") for index in method["outputs"]]

    def _method(self, name: str) -> dict[str, Any]:
        if name not in self.methods:
            raise ValueError(f"{self.path}: has no method {name!r}, only {', '.join(self.methods)}")
        return self.methods[name]

    def _inputs_of(self, name: str) -> list[dict[str, Any]]:
        method = self._method(name)
        return [method["values"][index] for index in method["inputs"]]

    def load(self, name: str) -> Any:
        """A decoder's two methods each have a cache, so one makes way for the other."""
        is_switch = self.has_candidates and self._last_loaded not in (None, name)
        program = self._open() if is_switch and self._is_unchanged() else self._program
        method = _checked(lambda: program.load_method(name))  # with the weights that the other has
        self._program, self._last_loaded = program, name
        return method

    def call(self, name: str, *inputs: Any) -> Sequence[Any]:
        """Runs a method, and returns its results as a flat list."""
        arguments = as_declared(name, self._inputs_of(name), inputs)
        method = self.load(name)
        with fresh_state() if name in self._awaiting_reset else contextlib.nullcontext():
            results: Sequence[Any] = _checked(lambda: method.execute(arguments))
        self._awaiting_reset.discard(name)
        return results

    def call_as_module(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Runs a method as the module was called: with keywords, and changing inputs in place."""
        flat = flattened(self._method(name), args, kwargs)
        return without_updated_inputs(self.methods[name], flat, self.call(name, *flat))

    def reset(self) -> None:
        """Gives every buffer its exported value."""
        if self._is_one_delegate():
            self._awaiting_reset = set(self.methods)  # which spares loading the weights again
        else:
            self._program = self._open()

    def _is_one_delegate(self) -> bool:
        methods = [self.methods["forward"]] if self.has_candidates else list(self.methods.values())
        backends = [each["id"] for method in methods for each in method["delegates"]]
        is_ours = len(methods) == 1 and backends == [BACKEND_ID]
        return is_ours and not calls_of(methods[0], "KernelCall")


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _checked(call: Callable[[], _T]) -> _T:
    """ExecuTorch's exception has only a number, so this adds the cause."""
    try:
        return call()
    except RuntimeError as error:
        raise DeviceError(last_error() or str(error)) from error
