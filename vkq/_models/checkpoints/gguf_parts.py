"""Reads a GGUF file's keys and tensors, and joins a model that llama.cpp has split into files."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf

from vkq._files.folders import check_readable
from vkq._files.side_files import check_downloaded

_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


def parts_of(path: Path) -> list[Path]:
    """Returns the model's files, given any of them. The first has the keys and the vocabulary."""
    if (found := _PART.search(path.name)) is None:
        return [path]
    stem, count = path.name[: found.start()], found[1]
    return [path.with_name(f"{stem}-{n + 1:05}-of-{count}.gguf") for n in range(int(count))]


def open_gguf(path: Path) -> Any:
    check_readable(path)
    check_downloaded(path)
    try:
        return gguf.GGUFReader(path)
    except (ValueError, IndexError, KeyError) as error:
        raise ValueError(f"{path}: is not a whole GGUF file ({error})") from error


@contextmanager
def as_one_file(path: Path) -> Iterator[Path]:
    """Yields the path itself, or a temporary file with the tensors of all its parts."""
    if len(parts := parts_of(path)) == 1:
        yield path
        return
    readers = [open_gguf(each) for each in parts]
    with tempfile.TemporaryDirectory() as folder:
        _join(readers, Path(folder, "joined.gguf"))
        yield Path(folder, "joined.gguf")


def _join(readers: list[Any], path: Path) -> None:
    writer = gguf.GGUFWriter(path, readers[0].get_field("general.architecture").contents())
    for name, field in readers[0].fields.items():
        if not name.startswith(("GGUF.", "split.", "general.architecture", "general.alignment")):
            writer.add_key_value(name, field.contents(), *field.types[:2])
    for tensor in (each for reader in readers for each in reader.tensors):
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
