"""Transcribes a recording, clip by clip."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vkq._inference.generation import OnText, generate_reply
from vkq._inference.whisper_model import WhisperModel
from vkq._models.data.audio import SHORTEST_SECONDS, Samples, clips_of, features_of

_Transcribe = Callable[[Samples], Mapping[str, Any]]


def as_samples(given: object, rate: int) -> Samples:
    """Returns a file's samples, or those of an array that has the model's rate already."""
    if isinstance(given, str | os.PathLike):
        from vkq._files.audio import read_audio  # only this needs the av package

        return read_audio(Path(given), rate)
    samples = given.numpy(force=True) if isinstance(given, torch.Tensor) else given
    is_row = isinstance(samples, np.ndarray) and samples.ndim == 1 and samples.dtype.kind == "f"
    if not is_row:
        raise TypeError(f"a recording must be a path, or one row of floats at {rate:,} Hz")
    floats = np.asarray(samples, np.float32)
    if len(floats) == 0 or not np.isfinite(floats).all():
        raise ValueError("the recording has no samples, or some that are not finite")
    return floats


def transcribe(
    host: Any,
    recording: object,
    language: str | None,
    settings: Mapping[str, Any],
    on_text: OnText | None,
) -> dict[str, Any]:
    """Returns the `text`, each of the `clips`, and the seconds of the recording and of the work."""
    rate = host.companions.feature_extractor.sampling_rate
    samples = as_samples(recording, rate)
    stream = _Joiner(on_text) if on_text else None
    if host.can_generate():
        transcribe_clip = _with_decoder(host, language, settings, stream)
    else:
        transcribe_clip = _by_frame(host, {"language": language, **settings}, stream)
    start, clips = time.perf_counter(), []
    for clip in clips_of(samples, host.program.constant("get_max_samples"), rate):
        clips.append(transcribe_clip(clip))
        if stream:
            stream.end_clip()
    return {
        "text": " ".join(filter(None, (each["text"].strip() for each in clips))),
        "clips": clips,
        "sound_seconds": len(samples) / rate,
        "seconds": time.perf_counter() - start,
    }


class _Joiner:
    """Passes the clips' text on as it comes, with one space between clips and none around them."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text, self._waiting = on_text, ""
        self._has_written = self._clip_has_begun = False

    def __call__(self, piece: str) -> None:
        text = piece if self._clip_has_begun else piece.lstrip()
        words = text.rstrip()
        self._on_text(self._waiting + words if words else "")
        if words:
            self._waiting, self._has_written, self._clip_has_begun = "", True, True
        self._waiting += text[len(words) :]

    def end_clip(self) -> None:
        self._waiting, self._clip_has_begun = " " if self._has_written else "", False


def _padded(clip: Samples, length: int) -> Samples:
    return np.pad(clip, (0, max(length - len(clip), 0)))


def _by_frame(host: Any, settings: Mapping[str, Any], on_text: OnText | None) -> _Transcribe:
    """A CTC model, such as wav2vec2, gives each frame a token. Its tokenizer merges the repeats."""
    for name, value in settings.items():
        if value is not None and name != "max_new_tokens":
            raise ValueError(f"`{name}` does not apply to a model that labels each frame")
    extractor, tokenizer = host.companions.feature_extractor, host.companions.tokenizer

    def transcribe_clip(clip: Samples) -> Mapping[str, Any]:
        padded = _padded(clip, int(SHORTEST_SECONDS * extractor.sampling_rate))
        logits = host.run("forward", features_of(extractor, padded))[0][0]
        text = tokenizer.decode(logits.argmax(-1).tolist())
        if on_text:
            on_text(text)
        return {"text": text}

    return transcribe_clip


def _with_decoder(
    host: Any, language: str | None, settings: Mapping[str, Any], on_text: OnText | None
) -> _Transcribe:
    languages = [each.strip("<|>") for each in getattr(host.generation_config, "lang_to_id", {})]
    if language and language not in languages:
        known = f"one of {', '.join(sorted(languages))}" if languages else "left out for this model"
        raise ValueError(f"`language` must be {known}")
    own: dict[str, Any] = {"language": language, "task": "transcribe"} if languages else {}
    if isinstance(host, WhisperModel):
        own["force_unique_generate_call"] = True  # the clips are cut already
    extractor, longest = host.companions.feature_extractor, host.program.constant("get_max_samples")

    def transcribe_clip(clip: Samples) -> Mapping[str, Any]:
        inputs = {host.main_input_name: features_of(extractor, _padded(clip, longest))}
        return generate_reply(host, inputs, {**own, **settings}, on_text)

    return transcribe_clip
