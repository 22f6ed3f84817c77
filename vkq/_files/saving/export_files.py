"""The files of one export: a .pte, and its .ptd, tokenizer's folder and ETRecord."""

import contextlib
import hashlib
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, cast

from vkq._files import signatures
from vkq._files.companions import beside
from vkq._files.saving.checks import check_distinct, check_writable, real_path
from vkq._files.saving.tokenizer_folder import check_unchanged, plan_update
from vkq._files.saving.transaction import Writer, replace_together

_COMPANIONS = (".ptd", ".tokenizer")


@dataclass(frozen=True)
class ExportFiles:
    program: Path
    inputs: Sequence[Path]  # what the export reads
    has_default_name: bool = False  # the user did not choose the .pte's name
    external_weights: bool = False
    etrecord: Path | None = None

    @property
    def weights(self) -> Path:
        return beside(self.program, ".ptd")

    @property
    def tokenizer(self) -> Path:
        return beside(self.program, ".tokenizer")

    def check(self) -> None:
        """Refuses paths that cannot be written, or where a file would be lost."""
        check_writable(self.program)
        files = [self.program, self.weights if self.external_weights else None, self.etrecord]
        check_distinct([*files, self.tokenizer], self.inputs)
        for path in filter(None, files):
            check_writable(path)
        if os.path.lexists(self.tokenizer) and not self.tokenizer.is_dir():
            raise ValueError(f"{self.tokenizer}: is in the way of the tokenizer's folder")

        # To name an existing file with the right suffix is to ask for its replacement.
        if self.has_default_name:
            _check_replaceable(self.program, signatures.is_vkq_pte, ".pte that vkq wrote")
        elif real_path(self.program).suffix != ".pte":
            _check_replaceable(self.program, signatures.is_pte, ".pte")
        if self.etrecord and real_path(self.etrecord).suffix != ".etrecord":
            _check_replaceable(self.etrecord, signatures.is_etrecord, "ETRecord")
        if self.external_weights:
            _check_replaceable(self.weights, signatures.is_vkq_ptd, ".ptd that vkq wrote")
        for suffix in _COMPANIONS:
            self._check_unshared(suffix)
        # Whatever is in the way of no tokenizer at all is in the way of any.
        plan_update(self.tokenizer, {}, signatures.is_pte(self.program))

    def _check_unshared(self, suffix: str) -> None:
        """Refuses to leave another model, or another name of this one, with mismatched files."""
        path, linked = beside(self.program, suffix), real_path(self.program).with_suffix(suffix)
        if linked.exists() and real_path(linked) != real_path(path):
            raise ValueError(f"{self.program}: is a link, and both {path} and {linked} exist")
        # model.int4 and model.pte would both have model.ptd. A copy of model.pte, such as
        # model.bak, does not stop it from being replaced.
        if path.exists() and not (self.program.suffix == ".pte" and self.program.exists()):
            self._check_no_other_owner(path, path)
        if path.exists() and path.is_symlink():
            self._check_no_other_owner(path, real_path(path))

    def _check_no_other_owner(self, path: Path, place: Path) -> None:
        for other in (each for each in place.parent.iterdir() if each.stem == place.stem):
            if signatures.is_pte(other) and real_path(other) != real_path(self.program):
                raise ValueError(f"{path}: belongs to {other}. Choose a name of its own")

    def _check_weights_kept(self, new: Writer) -> None:
        """A .ptd may be the only copy of the weights of a .pte that was renamed or moved."""
        path = self.weights
        if not path.exists() or path.stat().st_size == 0:
            return
        if not signatures.is_ptd_of(path, self.program) and not _writes_the_same(new, path):
            raise ValueError(
                f"{path}: would be lost, and holds the weights of another model than "
                f"{self.program}. Move or delete it, or choose another name"
            )

    def write(
        self,
        program: Writer,
        weights: Writer | None,
        tokenizer: Mapping[str, bytes],
        etrecord: Writer | None,
    ) -> Path | None:
        """Replaces an earlier export's files together, and deletes those that this one lacks.

        Returns:
            The folder that keeps the earlier tokenizer's files, if vkq may not have written them.
        """
        self.check()  # again, since an export can take an hour
        folder = self.tokenizer
        has_program = signatures.is_pte(self.program)
        update = plan_update(folder, tokenizer, has_program)
        if not has_program or folder.is_symlink():
            check_unchanged(folder, update)
        files, obsolete = {self.program: program}, list(update.obsolete)
        if weights:
            self._check_weights_kept(weights)
            files[self.weights] = weights
        elif signatures.is_ptd_of(self.weights, self.program):
            obsolete.append(self.weights)
        if etrecord and self.etrecord:
            files[self.etrecord] = etrecord
        check_distinct(files, update.contents)
        files |= {path: _writer_of(data) for path, data in update.contents.items()}
        replace_together(files, obsolete)
        for emptied in sorted({path.parent for path in update.obsolete}, reverse=True):
            with contextlib.suppress(OSError):  # it stays if it holds any file
                emptied.rmdir()
        return update.backup


def _check_replaceable(path: Path, is_of_kind: Callable[[Path], bool], kind: str) -> None:
    if path.exists() and path.stat().st_size > 0 and not is_of_kind(path):
        raise ValueError(
            f"{path}: would overwrite a file that is no {kind}. Move it away, or give another name"
        )


def _writes_the_same(write: Writer, path: Path) -> bool:
    """Compares by digest, since weights may be too large to hold twice."""
    digest = hashlib.sha256()
    write(cast(BinaryIO, SimpleNamespace(write=digest.update)))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as old:
        return hashlib.sha256(old).digest() == digest.digest()


def _writer_of(data: bytes) -> Writer:
    return lambda file: file.write(data)
