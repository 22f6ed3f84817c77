"""Runs a file's methods by ExecuTorch's runtime, for one that is not wholly vkq's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from executorch.runtime import Runtime

from vkq._errors import DeviceError
from vkq.backend.native import last_error

_T = TypeVar("_T")


class ExecuTorchInstance:
    def __init__(self, path: Path, data: Path | None, reason: str) -> None:
        """`reason` says why the file needs ExecuTorch."""
        self._path, self._data, self._reason = path, data, reason
        self._versions = self._present_versions()
        self._program = self._open()

    def _present_versions(self) -> list[tuple[int, int]]:
        files = [each.stat() for each in (self._path, self._data) if each and each.exists()]
        return [(each.st_mtime_ns, each.st_size) for each in files]

    def _refuse_if_changed(self) -> None:
        if self._present_versions() != self._versions:
            raise ValueError(f"{self._path}: has changed since it was loaded, so load it again")

    def _open(self) -> Any:
        return _checked(lambda: Runtime.get().load_program(self._path, data_path=self._data))

    def sibling(self) -> "ExecuTorchInstance":
        """Returns another, as after a new load."""
        self._refuse_if_changed()
        return ExecuTorchInstance(self._path, self._data, self._reason)

    def load(self, name: str) -> Any:
        return _checked(lambda: self._program.load_method(name))

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        method = self.load(name)
        return list(_checked(lambda: method.execute(arguments)))

    def reset(self) -> None:
        """Buffers on the CPU get their exported values only from a new load."""
        self._refuse_if_changed()
        self._program = self._open()

    def save(self) -> NoReturn:
        raise ValueError(f"{self._path}: its state cannot be saved or restored, as {self._reason}")

    def restore(self, _saved: bytes) -> NoReturn:
        self.save()


def _checked(call: Callable[[], _T]) -> _T:
    """ExecuTorch's exception has only a number, so this adds the cause."""
    try:
        return call()
    except RuntimeError as error:
        raise DeviceError(last_error() or str(error)) from error
