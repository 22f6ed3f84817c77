"""What a caller can ask of an export. This imports no PyTorch, so a mistake is refused at once."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from vkq._files.folders import check_exists
from vkq._format.schemes import (
    DEFAULT_SCHEME,
    KV_CACHES,
    LOGITS,
    SCHEMES,
    check_choice,
    check_sizes,
)
from vkq._format.tasks import TASKS

PathLike: TypeAlias = str | os.PathLike[str]

ALL_SCHEMES = (*SCHEMES, "int8", "float")
QUANTIZING = ("calibration", "no_calibration", "embedding_bits", "group_size", "skip")
DECODING = ("context", "kv_cache", "logits")
# Each kind of model takes some of these.
SHAPING = ("max_tokens", "max_batch", "max_seconds", "image_size", "token_type_ids", *DECODING)
_CHOICES = {"task": TASKS, "scheme": ALL_SCHEMES, "kv_cache": KV_CACHES, "logits": LOGITS}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The keywords of `export_pretrained`, which describes them."""

    task: str | None = None
    leave_out: str | Iterable[str] | None = None
    scheme: str | None = None
    calibration: PathLike | Iterable[PathLike] | None = None
    no_calibration: bool = False
    embedding_bits: int | None = None
    group_size: int | None = None
    skip: str | Iterable[str] | None = None
    int8_activations: bool = False
    max_tokens: int | None = None
    max_batch: int | None = None
    max_seconds: int | None = None
    image_size: int | tuple[int, int] | None = None
    context: int | None = None
    kv_cache: str | None = None
    logits: str | None = None
    token_type_ids: bool = False
    precision: str = "fp32"
    gpus: str | Iterable[str] | None = None
    external_weights: bool = False
    own_kernels: bool = False
    etrecord: PathLike | None = None
    output: PathLike | None = None

    def __post_init__(self) -> None:
        for name in (
            "calibration",
            "skip",
            "leave_out",
            "gpus",
        ):  # an iterator can be read only once
            if not isinstance(given := getattr(self, name), str | os.PathLike | None):
                object.__setattr__(self, name, list(given))
        for name in ("group_size", "max_tokens", "max_batch", "max_seconds", "context"):
            check_positive(name, getattr(self, name))
        for side in self.image_sides or ():
            check_positive("image_size", side)
        for name, known in _CHOICES.items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), known)
        for path in self.calibration_paths:
            check_exists(path)
        self._check_quantizing()

    def _check_quantizing(self) -> None:
        scheme = self.scheme or DEFAULT_SCHEME
        if self.calibration and self.no_calibration:
            raise ValueError("`calibration` and `no_calibration` exclude each other")
        if scheme == "int8" and not self.calibration:
            raise ValueError('`scheme="int8"` needs images as `calibration`')
        if scheme in SCHEMES:
            check_sizes(SCHEMES[scheme], self.embedding_bits, self.group_size)
        else:
            unused = [each for each in QUANTIZING if (scheme, each) != ("int8", "calibration")]
            self.refuse(unused, f'`scheme="{scheme}"`')

    def refuse(self, names: Iterable[str], subject: str) -> None:
        """Raises ValueError if one of these options was given."""
        for name in names:
            if getattr(self, name):
                raise ValueError(f"`{name}` does not apply to {subject}")

    @property
    def calibration_paths(self) -> list[Path]:
        given = self.calibration or []
        return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))

    @property
    def skip_patterns(self) -> list[str]:
        return [self.skip] if isinstance(self.skip, str) else list(self.skip or [])

    @property
    def leave_out_patterns(self) -> list[str]:
        return [self.leave_out] if isinstance(self.leave_out, str) else list(self.leave_out or [])

    @property
    def image_sides(self) -> tuple[int, int] | None:
        """The height and the width."""
        given = self.image_size
        if not isinstance(given, tuple | list):
            return None if given is None else (given, given)
        if len(given) != 2:
            raise ValueError(f"`image_size` must be one side, or a height and a width, not {given}")
        return given[0], given[1]

    @property
    def gpu_names(self) -> Iterable[str] | None:
        return self.gpus.replace(",", " ").split() if isinstance(self.gpus, str) else self.gpus


def check_positive(name: str, value: object) -> None:
    """Raises ValueError for anything but None or a positive whole number."""
    if value is not None and (not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(f"`{name}` must be a positive whole number, not {value!r}")
