"""Keeps tensors in temporary files, since quantizing a large model has no memory to spare."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Spilled:
    path: Path
    dtype: torch.dtype

    def load(self) -> Tensor:
        return torch.from_numpy(np.load(self.path)).view(self.dtype)


class Spill:
    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0

    def keep(self, tensor: Tensor) -> Spilled:
        """Writes a tensor of at least one dimension."""
        self._count += 1
        path = self._folder / f"{self._count}.npy"
        try:
            np.save(path, tensor.detach().contiguous().view(torch.uint8).numpy())
        except OSError as error:
            cause = f"quantizing needs more room for temporary files; set TMPDIR ({error})"
            raise OSError(error.errno, cause, str(self._folder)) from error
        return Spilled(path, tensor.dtype)


@contextmanager
def temporary_spill() -> Iterator[Spill]:
    with tempfile.TemporaryDirectory(prefix="vkq-") as folder:
        yield Spill(Path(folder))
