"""Replaces several files together, or none of them.

1. Stage: each new file is written under a hidden name, beside the one that it will replace.
2. Commit: the old files are renamed away, and the new ones into their places.
3. Clean up: the old files are deleted. After a failure, every step is undone instead.
"""

import contextlib
import fcntl
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

from vkq._files.saving.checks import check_distinct, real_path

Writer: TypeAlias = Callable[[BinaryIO], object]

_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def replace_together(files: Mapping[Path, Writer], obsolete: Sequence[Path] = ()) -> None:
    """Writes the files and deletes the obsolete ones. If it fails, nothing has changed.

    A symbolic link is written through, a replaced file keeps its mode, and missing folders are
    made. The first file is the first to go and the last to arrive, so that it is never seen beside
    the other files of another version.

    Raises:
        OSError: Names the file that could not be written.
    """
    check_distinct(files, obsolete)
    with _held_signals() as received, contextlib.ExitStack() as undo:
        staged = {}
        for path, write in files.items():
            with _naming(path):
                staged[path] = _stage(real_path(path), write, undo)
            if received:
                raise KeyboardInterrupt
        old_files = _commit(staged, obsolete, undo)
        undo.pop_all()
        for path in old_files:
            path.unlink()


def _stage(target: Path, write: Writer, undo: contextlib.ExitStack) -> BinaryIO:
    """Writes the new file beside its target. Returns it, still open and locked."""
    for folder in reversed([each for each in target.parents if not each.exists()]):
        folder.mkdir()
        undo.callback(folder.rmdir)
    _delete_abandoned_files(target.parent)
    path = _hidden_beside(target, "new")
    file = path.open("xb")
    undo.callback(_discard, file)
    with contextlib.suppress(OSError):  # some network file systems have no locks
        fcntl.flock(file, fcntl.LOCK_EX)
    if target.exists():
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(path, target.stat().st_uid, target.stat().st_gid)
        with contextlib.suppress(OSError):  # some file systems have no modes
            shutil.copymode(target, path)
    write(file)
    file.flush()
    os.fsync(file.fileno())  # a full disk may show only now
    return file


def _discard(file: BinaryIO) -> None:
    Path(file.name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # closing tries again to write what did not fit
        file.close()


def _commit(
    staged: Mapping[Path, BinaryIO], obsolete: Sequence[Path], undo: contextlib.ExitStack
) -> list[Path]:
    """Puts the staged files in their places. Returns the hidden names of the old ones."""

    def rename(source: Path, target: Path) -> Path:
        source.replace(target)
        undo.callback(target.replace, source)
        return target

    targets = {path: real_path(path) for path in staged}
    old_files = []
    for path in filter(os.path.lexists, [*targets.values(), *obsolete]):
        with _naming(path):
            old_files.append(rename(path, _hidden_beside(path, "old")))
    for path, file in reversed(list(staged.items())):
        with _naming(path):
            rename(Path(file.name), targets[path])
            file.close()
    return old_files


def _hidden_beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".vkq-{secrets.token_hex(8)}.{suffix}")


def _delete_abandoned_files(folder: Path) -> None:
    """Deletes what a process had staged when it was killed. A live one holds a lock on each."""
    for path in folder.glob(f".vkq-{'[0-9a-f]' * 16}.new"):
        with contextlib.suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be written: {error.strerror or error}"
        raise OSError(error.errno, cause, str(path)) from error


@contextlib.contextmanager
def _held_signals() -> Iterator[list[int]]:
    """Collects the signals that would end the process, and delivers them after the block."""
    received: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                handlers[number] = signal.signal(number, lambda each, _: received.append(each))
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in received:
            signal.raise_signal(each)
