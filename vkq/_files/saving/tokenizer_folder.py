"""Plans the update of NAME.tokenizer, a folder where users may keep files of their own too.

Its manifest lists the files that vkq wrote, with their SHA-256. Only those are replaced or deleted.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vkq._files.side_files import CONFIG, SAVED_WITH_TOKENIZER, side_files_in

MANIFEST = "vkq_manifest.json"


@dataclass(frozen=True)
class FolderUpdate:
    contents: dict[Path, bytes]  # the files to write
    obsolete: list[Path]  # the files to delete
    backup: Path | None  # the subfolder that keeps files of unknown origin


def plan_update(folder: Path, new: Mapping[str, bytes], has_program: bool) -> FolderUpdate:
    """Returns what to write and delete, so that the folder holds this tokenizer and no other.

    A model's tokenizer may have no manifest, as after `save_pretrained`. Its files may have been
    edited, so each that has to go is kept in a subfolder.

    Args:
        new: The content of each file, by its path within the folder. Empty for no tokenizer.
        has_program: Whether the .pte that the folder is named after exists.

    Raises:
        ValueError: Any other file that vkq did not write is in the way.
    """
    contents = {folder / name: data for name, data in _with_manifest(new).items()}
    own = _own_files(folder)
    present = {*side_files_in(folder, SAVED_WITH_TOKENIZER), *filter(os.path.lexists, contents)}
    unknown = sorted(present - own)
    _check_movable(unknown, folder, has_program)

    backup = next(p for n in count(1) if not os.path.lexists(p := folder / f"previous-{n}"))
    copies = {
        backup / path.relative_to(folder): data
        for path in unknown
        if (data := path.read_bytes()) != contents.get(path)
    }
    obsolete = sorted({*own, *unknown} - contents.keys())
    return FolderUpdate(contents | copies, obsolete, backup if copies else None)


def check_unchanged(folder: Path, update: FolderUpdate) -> None:
    """Refuses to change what vkq wrote in a folder that may be another model's."""
    if any(path.read_bytes() != update.contents.get(path) for path in _own_files(folder)):
        cause = "is a link" if folder.is_symlink() else "has no .pte beside it"
        raise ValueError(
            f"{folder}: would be lost, and may be another model's tokenizer, since it {cause}. "
            "Move or delete it, or choose another name"
        )


def _check_movable(paths: Iterable[Path], folder: Path, has_program: bool) -> None:
    """Refuses these files, unless they are the tokenizer of the .pte that is being replaced."""
    # Beside a manifest they were added or edited by hand, and beside a config they are a
    # checkpoint's. Through a link, other models may use them too.
    is_users = folder.is_symlink() or any((folder / name).exists() for name in (MANIFEST, CONFIG))
    for path in paths:
        if is_users or not has_program or path.is_symlink() or not path.is_file():
            raise ValueError(
                f"{path}: would be lost, or be taken for a part of this export's tokenizer, and "
                "is not as vkq wrote it. Move it away, or choose another name"
            )


def _own_files(folder: Path) -> set[Path]:
    """Returns the manifest, and the files that it lists and that nobody has changed."""
    manifest = folder / MANIFEST
    if not manifest.exists():
        return set()
    try:
        digests = dict(json.loads(manifest.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{manifest}: is damaged. Delete it, and export again") from error
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    listed = {path: digests.get(path.relative_to(folder).as_posix()) for path in files}
    unchanged = (p for p, digest in listed.items() if digest and digest == _digest(p.read_bytes()))
    return {manifest, *unchanged}


def _with_manifest(files: Mapping[str, bytes]) -> dict[str, bytes]:
    digests = {name: _digest(data) for name, data in files.items()}
    return {**files, MANIFEST: f"{json.dumps(digests, indent=2)}\n".encode()} if files else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
