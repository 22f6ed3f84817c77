"""Prepares audio as a model's own feature extractor does, in clips of a length that it takes."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.export import Dim

from vkq._files.folders import files_of_kind
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.checkpoints.processors import load_feature_extractor
from vkq._models.data.samples import RECORDINGS
from vkq._models.options import ExportOptions

Samples: TypeAlias = NDArray[np.float32]

AUDIO_INPUTS = ("input_values", "input_features")  # transformers' names
SHORTEST_SECONDS = 0.25  # a shorter clip does not fill the convolutions' windows
_DEFAULT_SECONDS = 10
_MOST_CLIPS = 16
_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff")
_PAUSE_SECONDS = 0.1


class AudioSource:
    """Makes a model's inputs of audio: an example, and a batch to calibrate on."""

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions) -> None:
        self.extractor = load_feature_extractor(checkpoint.files) or _default_extractor(
            checkpoint.model
        )
        self.rate: int = self.extractor.sampling_rate
        # Whisper's spectrogram always covers 30 seconds.
        fixed = getattr(self.extractor, "n_samples", None)
        if options.max_seconds and fixed:
            raise ValueError(f"`max_seconds` does not apply: the model takes {fixed // self.rate}")
        self.longest: int = fixed or (options.max_seconds or _DEFAULT_SECONDS) * self.rate
        self._files = files_of_kind(options.calibration_paths, _SUFFIXES, "audio files")

    def example(self, count: int) -> Tensor:
        return features_of(self.extractor, synthetic_speech(count, self.rate))

    def recordings(self, padded: bool = False) -> list[Tensor]:
        """Returns the start of each that ships with vkq. `padded` makes them all as long."""
        clips = [_read(path, self.rate)[: self.longest] for path in RECORDINGS]
        if padded:
            clips = [np.pad(clip, (0, self.longest - len(clip))) for clip in clips]
        return [features_of(self.extractor, clip) for clip in clips]

    def lengths(self) -> dict[int, Any]:
        """Returns the dynamic dimension of samples or frames, unless all are padded alike."""
        shortest = self.example(int(SHORTEST_SECONDS * self.rate))
        bounds = enumerate(zip(shortest.shape, self.example(self.longest).shape, strict=True))
        return {d: Dim.DYNAMIC(min=low, max=high) for d, (low, high) in bounds if low != high}

    def calibration(self) -> Tensor | None:
        """Returns clips of the files, joined end to end so that none is mostly padding."""
        if not self._files:
            return None
        joined = np.zeros(0, np.float32)
        for path in self._files[: 64 * _MOST_CLIPS]:
            joined = np.concatenate([joined, _read(path, self.rate)])
            if len(joined) > _MOST_CLIPS * self.longest:
                break
        clips = list(islice(clips_of(joined, self.longest, self.rate), _MOST_CLIPS))
        length = max(map(len, clips))
        # A short clip is repeated up to that length.
        filled = (torch.from_numpy(clip).repeat(-(-length // len(clip)))[:length] for clip in clips)
        return torch.cat([features_of(self.extractor, each.numpy()) for each in filled])


def _read(path: Path, rate: int) -> Samples:
    from vkq._files.audio import read_audio  # only this needs the av package

    return read_audio(path, rate)


def _default_extractor(model: Any) -> Any:
    config = model.config
    if model.main_input_name == "input_values":
        return transformers.Wav2Vec2FeatureExtractor()
    if config.model_type == "whisper" and config.max_source_positions % 50 == 0:
        seconds = config.max_source_positions // 50
        return transformers.WhisperFeatureExtractor(config.num_mel_bins, chunk_length=seconds)
    raise ValueError("the model has no preprocessor_config.json to say what audio it takes")


def clips_of(samples: Samples, longest: int, rate: int) -> Iterator[Samples]:
    """Cuts a recording into clips, at the quietest moment of each one's last quarter."""
    pause = max(min(int(_PAUSE_SECONDS * rate), longest // 4), 1)
    while len(samples) > longest:
        start = longest - max(longest // 4 // pause, 1) * pause
        energies = np.square(samples[start:longest]).reshape(-1, pause).sum(1)
        cut = start + int(energies.argmin()) * pause + (pause + 1) // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def features_of(extractor: Any, samples: Samples) -> Tensor:
    """Returns what the model takes: the normalized samples, or their spectrogram."""
    prepared = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    features: Tensor = prepared[extractor.model_input_names[0]]
    return features.float().contiguous()


def synthetic_speech(count: int, rate: int) -> Samples:
    """Returns vowels: a gliding pitch, whose harmonics a moving resonance shapes."""
    time = np.arange(count) / rate
    pitch, resonance = 120 + 30 * np.sin(3 * time), 900 + 600 * np.sin(11 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    harmonics = (
        np.sin(n * phase) / (1 + ((n * pitch - resonance) / 200) ** 2) for n in range(1, 24)
    )
    syllables = np.sin(9 * time) ** 2
    samples: Samples = (0.1 * syllables * sum(harmonics)).astype(np.float32)
    return samples
