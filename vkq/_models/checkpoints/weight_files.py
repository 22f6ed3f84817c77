"""Finds the files of a checkpoint's weights, and names one that is damaged."""

from pathlib import Path

import torch
from safetensors import safe_open

from vkq._errors import first_line
from vkq._files.side_files import (
    WEIGHT_INDEXES,
    check_downloaded,
    read_json,
    side_files_in,
)

# In the order that transformers looks for them.
_ENTRY_FILES = ("model.safetensors", WEIGHT_INDEXES[0], "pytorch_model.bin", WEIGHT_INDEXES[1])


def shard_names(index: Path) -> list[str]:
    """Returns the names of the files that an index spreads the weights over."""
    shards = read_json(index).get("weight_map")
    if not (isinstance(shards, dict) and shards):
        raise ValueError(f"{index}: has no weight_map")
    return sorted(set(map(str, shards.values())))


def has_weights(folder: Path) -> bool:
    return bool(side_files_in(folder, _ENTRY_FILES))


def check_weight_files(folder: Path) -> None:
    """Raises a ValueError that names the first file of weights that cannot be read, if any."""
    for entry in side_files_in(folder, _ENTRY_FILES)[:1]:
        names = shard_names(entry) if entry.suffix == ".json" else [entry.name]
        for name in names:
            check_weight_file(entry.parent / name)


def check_weight_file(path: Path) -> None:
    check_downloaded(path)
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "pt")
        else:
            torch.load(path, map_location="meta", weights_only=True)
    except Exception as error:  # unpickling can raise anything
        cause = first_line(error)
        raise ValueError(f"{path}: is cut short or damaged ({cause})") from error
