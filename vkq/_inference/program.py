"""A .pte that is loaded in this process: its methods, their state, and what it says of itself."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vkq._errors import DeviceError
from vkq._files.companions import weights_of
from vkq._files.folders import check_readable
from vkq._format import CANDIDATES, INPUT_NAMES, KIND, TASK
from vkq._format.c_api import NeedsExecuTorch, function, load_model
from vkq._format.program import ProgramFile
from vkq._format.tasks import TRANSCRIPTION
from vkq._inference.arguments import as_declared, flattened, without_updated_inputs
from vkq._inference.executorch_instance import ExecuTorchInstance
from vkq._inference.own_instance import OwnInstance


class LoadedProgram:
    """Loads each method at its first use. Two of these share no state."""

    def __init__(self, path: Path, data: Path | None = None) -> None:
        for each in filter(None, [path, data]):
            check_readable(each)
        file = ProgramFile(path)
        self.path, self.constants = path, file.constant_methods
        self.has_candidates = file.has_candidates
        self.methods = {m["name"]: m for m in file.methods if m["name"] not in self.constants}
        self.absolute_path = path.absolute()
        weights = weights_of(path, data)
        self._instance = self._first_instance(weights and weights.absolute())
        self._last_loaded: str | None = None

    def _first_instance(self, data: Path | None) -> OwnInstance | ExecuTorchInstance:
        try:
            model = load_model(self.absolute_path, data)
        except NeedsExecuTorch as reason:
            return ExecuTorchInstance(self.absolute_path, data, str(reason))
        function("model_set_option")(model, b"cancellable", b"0")  # nothing here cancels
        return OwnInstance(model, self.methods)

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

    def preload(self) -> None:
        """Loads the method that is likeliest to be called, so that a missing device shows now."""
        for name in [CANDIDATES] if self.has_candidates else list(self.methods)[:1]:
            self._instance.load(name)
            self._last_loaded = name

    def _is_switch(self, name: str) -> bool:
        """A decoder's two methods each have a cache, so one makes way for the other."""
        return self.has_candidates and self._last_loaded not in (None, name)

    def call(self, name: str, *inputs: Any) -> Sequence[Any]:
        """Runs a method, and returns its results as a flat list."""
        arguments = as_declared(name, self._inputs_of(name), inputs)
        if not self._is_switch(name):
            results = self._instance.call(name, arguments)
            self._last_loaded = name  # only now, as a restored state may be the other method's
            return results
        other = self._instance.sibling()  # so that a call that is refused changes nothing
        try:
            results = other.call(name, arguments)
        except DeviceError as error:
            hint = f"{name} starts with an empty cache, which it does not share"
            raise DeviceError(f"{error} ({hint})") from error
        self._instance, self._last_loaded = other, name
        return results

    def call_as_module(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Runs a method as the module was called: with keywords, and changing inputs in place."""
        flat = flattened(self._method(name), args, kwargs)
        return without_updated_inputs(self.methods[name], flat, self.call(name, *flat))

    def reset(self) -> None:
        """Gives every buffer its exported value."""
        self._instance.reset()

    def save_state(self) -> bytes:
        return self._instance.save()

    def restore_state(self, saved: bytes) -> None:
        self._instance.restore(saved)
        self._last_loaded = None  # the state may be either method's

    def clone(self) -> "LoadedProgram":
        saved, clone = self.save_state(), copy.copy(self)
        clone._instance = self._instance.sibling()
        clone.restore_state(saved)
        return clone
