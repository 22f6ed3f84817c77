"""What the user has asked of an export."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from vkq.backend.target.tuning import TUNINGS, Tuning


class Precision(Enum):
    FP32 = "fp32"
    FP16 = "fp16"


@dataclass(frozen=True)
class Settings:
    precision: Precision = Precision.FP32
    tunings: tuple[Tuning, ...] = TUNINGS  # any other class of device gets the plain kernels

    @staticmethod
    def parse(precision: str, gpus: Iterable[str] | None) -> Settings:
        """From the public arguments of these names."""
        if precision not in [each.value for each in Precision]:
            raise ValueError(f"precision must be 'fp32' or 'fp16', not {precision!r}")
        if gpus is None:
            return Settings(Precision(precision))
        names = list(gpus) if isinstance(gpus, Iterable) and not isinstance(gpus, str) else [gpus]
        known = [each.name for each in TUNINGS]
        if not names or any(name not in known for name in names):
            raise ValueError(f"gpus must list some of {', '.join(known)}, not {names!r}")
        return Settings(Precision(precision), tuple(t for t in TUNINGS if t.name in names))


DEFAULT_SETTINGS = Settings()
