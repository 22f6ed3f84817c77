"""Exports a model such as wav2vec2, as samples to a list of its results."""

from argparse import Namespace
from itertools import islice
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from vkq._cli.output import CommandError, stage
from vkq._models.checkpoints.loading import is_quantized
from vkq._models.checkpoints.processors import load_feature_extractor
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.audio import (
    clips_of,
    features_of,
    read_sound,
    sound_files,
    synthetic_speech,
)
from vkq._models.distance import cosine_distance, warnings_about
from vkq._models.quantizing import quantize
from vkq._models.traced import Exported, Method

SOUND_INPUTS = ("input_values", "input_features")  # transformers' names
SHORTEST_SECONDS = 0.25  # a shorter sound does not fill the convolutions' windows
_DEFAULT_SECONDS = 10
_MOST_CLIPS = 16


class SoundSource:
    """Makes a model's inputs of sound: an example, and a batch to calibrate on."""

    def __init__(self, model: Any, options: Namespace) -> None:
        self.extractor = load_feature_extractor(options.model) or _default_extractor(model)
        self.rate: int = self.extractor.sampling_rate
        # Whisper's spectrogram always covers 30 seconds.
        fixed = getattr(self.extractor, "n_samples", None)
        if options.max_seconds and fixed:
            raise CommandError(
                f"--max-seconds does not apply: the model takes {fixed // self.rate}"
            )
        self.longest: int = fixed or (options.max_seconds or _DEFAULT_SECONDS) * self.rate
        self._files = sound_files(options.calibration or [])

    def example(self, count: int) -> Tensor:
        return features_of(self.extractor, synthetic_speech(count, self.rate))

    def lengths(self) -> dict[int, Any]:
        """The dimension of samples or of frames, unless the extractor pads every sound alike."""
        shortest = self.example(int(SHORTEST_SECONDS * self.rate))
        bounds = enumerate(zip(shortest.shape, self.example(self.longest).shape, strict=True))
        return {d: Dim.DYNAMIC(min=low, max=high) for d, (low, high) in bounds if low != high}

    def calibration(self) -> Tensor | None:
        """The files follow each other, so that no clip is mostly padding."""
        if not self._files:
            return None
        joined = np.zeros(0, np.float32)
        for path in self._files[: 64 * _MOST_CLIPS]:
            joined = np.concatenate([joined, read_sound(path, self.rate)])
            if len(joined) > _MOST_CLIPS * self.longest:
                break
        clips = list(islice(clips_of(joined, self.longest, self.rate), _MOST_CLIPS))
        length = max(map(len, clips))
        # A short clip is repeated up to that length.
        filled = (torch.from_numpy(clip).repeat(-(-length // len(clip)))[:length] for clip in clips)
        return torch.cat([features_of(self.extractor, each.numpy()) for each in filled])


def _default_extractor(model: Any) -> Any:
    config = model.config
    if model.main_input_name == "input_values":
        return transformers.Wav2Vec2FeatureExtractor()
    if config.model_type == "whisper" and config.max_source_positions % 50 == 0:
        seconds = config.max_source_positions // 50
        return transformers.WhisperFeatureExtractor(config.num_mel_bins, chunk_length=seconds)
    raise CommandError("the model has no preprocessor_config.json to say what sound it takes")


class _SoundModel(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, sound: Tensor) -> list[Tensor]:
        return tree_leaves(self.model(sound))


def export_sound_model(model: Any, options: Namespace) -> Exported:
    source, wrapped = SoundSource(model, options), _SoundModel(model)
    example = source.example(source.longest * 3 // 5)
    expected = None if is_quantized(model) else wrapped(example)[0]
    warnings, distance = quantize(model, options, source.calibration), None
    if expected is not None:
        distance = cosine_distance(expected, wrapped(example)[0]) | {"inputs": "synthetic sound"}
        warnings += warnings_about(distance, options)

    lengths = (source.lengths(),)
    with stage(f"exporting, for {source.longest / source.rate:g} seconds of sound"):
        program = torch.export.export(wrapped, (example,), dynamic_shapes=lengths)
    forward = Method(program, ((example,), {}), lambda: model(example))
    return Exported(
        {"forward": forward},
        warnings,
        distance,
        constant_methods={"get_max_samples": source.longest},
        tokenizer=load_tokenizer(options.model) if "CTC" in type(model).__name__ else None,
        companions=[source.extractor],
    )
