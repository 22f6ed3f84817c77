"""Reads sound files, and cuts them to the length that a model takes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vkq._cli.extras import needs_transformers
from vkq._cli.output import CommandError
from vkq._files.folders import check_readable, files_of_kind

Samples: TypeAlias = NDArray[np.float32]

_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff")
_PAUSE_SECONDS = 0.1


def sound_files(paths: list[Path]) -> list[Path]:
    return files_of_kind(paths, _SUFFIXES, "sound files")


def read_sound(path: Path, rate: int) -> Samples:
    """Returns a file's samples in one channel, at that rate."""
    check_readable(path)
    if path.suffix.lower() == ".raw":
        raise CommandError(f"{path}: raw samples do not say their rate; save them as WAV")
    with needs_transformers():
        from vkq._files.audio import decode_sound  # only this needs the av package
    samples = decode_sound(path, rate)
    if len(samples) == 0 or not np.isfinite(samples).all():
        raise CommandError(f"{path}: has no samples, or some that are not finite")
    return samples


def clips_of(samples: Samples, longest: int, rate: int) -> Iterator[Samples]:
    """Each cut is at the quietest moment of a clip's last quarter, so that it spares the words."""
    pause = max(min(int(_PAUSE_SECONDS * rate), longest // 4), 1)
    while len(samples) > longest:
        start = longest - max(longest // 4 // pause, 1) * pause
        energies = np.square(samples[start:longest]).reshape(-1, pause).sum(1)
        cut = start + int(energies.argmin()) * pause + (pause + 1) // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def features_of(extractor: Any, samples: Samples) -> Tensor:
    """What the model takes: the normalized samples, or their spectrogram."""
    prepared = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    features: Tensor = prepared[extractor.model_input_names[0]]
    return features.float().contiguous()


def synthetic_speech(count: int, rate: int) -> Samples:
    """So many samples of vowels: a gliding pitch, whose harmonics a moving resonance shapes."""
    time = np.arange(count) / rate
    pitch, resonance = 120 + 30 * np.sin(3 * time), 900 + 600 * np.sin(11 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    harmonics = (
        np.sin(n * phase) / (1 + ((n * pitch - resonance) / 200) ** 2) for n in range(1, 24)
    )
    syllables = np.sin(9 * time) ** 2
    samples: Samples = (0.1 * syllables * sum(harmonics)).astype(np.float32)
    return samples
