"""Transcribes a sound file, clip by clip."""

import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vkq._cli.arguments import refuse_flags
from vkq._cli.output import CommandError, Result, note, stream
from vkq._inference.language_models import EncoderDecoderModel
from vkq._inference.loaded import LoadedProgram
from vkq._inference.replies import reply_to
from vkq._models.data.audio import Samples, clips_of, features_of, read_sound
from vkq._models.kinds.audio import SHORTEST_SECONDS


def transcribe(
    program: LoadedProgram, extractor: Any, tokenizer: Any, settings: Any, options: Namespace
) -> Result:
    """`settings` is the model's generation configuration."""
    if not options.prompt or options.interactive or options.system:
        raise CommandError(f"{program.path} transcribes speech: give it one sound file")
    rate, (longest,) = extractor.sampling_rate, program.numbers("get_max_samples")
    samples = read_sound(Path(options.prompt), rate)
    if "text_decoder" in program.methods:
        text_of = _with_decoder(program, extractor, tokenizer, settings, options)
    else:
        text_of = _by_frame(program, extractor, tokenizer, options)
    start = time.perf_counter()
    clips = [text_of(clip) for clip in clips_of(samples, longest, rate)]
    seconds, duration = time.perf_counter() - start, len(samples) / rate
    if not options.json:
        note(f"[{duration:.1f} s of sound in {seconds:.1f} s]")
    text = " ".join(filter(None, (each["text"].strip() for each in clips)))
    return {"text": text, "clips": clips, "sound_seconds": duration, "seconds": seconds}


def _filled(clip: Samples, length: int) -> Samples:
    return np.pad(clip, (0, max(length - len(clip), 0)))


def _by_frame(
    program: LoadedProgram, extractor: Any, tokenizer: Any, options: Namespace
) -> Callable[[Samples], Result]:
    """A CTC model, such as wav2vec2, gives each frame a token. Its tokenizer merges the repeats."""
    sampling = ["temperature", "top_k", "top_p", "repetition_penalty"]
    refuse_flags(options, ["language", *sampling], "a model that labels each frame")
    forward, shortest = program.load("forward"), int(SHORTEST_SECONDS * extractor.sampling_rate)

    def text_of(clip: Samples) -> Result:
        tokens = forward(features_of(extractor, _filled(clip, shortest)))[0].argmax(-1).tolist()
        text = tokenizer.decode(tokens)
        if not options.json:
            stream(f"{text}\n")
        return {"text": text}

    return text_of


def _with_decoder(
    program: LoadedProgram, extractor: Any, tokenizer: Any, settings: Any, options: Namespace
) -> Callable[[Samples], Result]:
    languages = {
        name.strip("<|>"): token for name, token in getattr(settings, "lang_to_id", {}).items()
    }
    if options.language and options.language not in languages:
        known = f"one of {', '.join(sorted(languages))}" if languages else "left out for this model"
        raise CommandError(f"--language must be {known}")
    model, (longest,) = EncoderDecoderModel(program), program.numbers("get_max_samples")

    def prompt() -> list[int]:
        """Whisper's names the language, which it can tell from the sound, and the task."""
        tokens = [model.start_token]
        if languages:
            scores = model.next_logits(tokens)[0][0]
            likeliest = max(languages.values(), key=lambda token: float(scores[token]))
            tokens += [
                languages.get(options.language, likeliest),
                settings.task_to_id["transcribe"],
            ]
        untimed = getattr(settings, "no_timestamps_token_id", None)
        return tokens if untimed is None else [*tokens, untimed]

    def text_of(clip: Samples) -> Result:
        model.encode(features_of(extractor, _filled(clip, longest)))
        return reply_to(prompt(), model, tokenizer, options)

    model.suppressed = list(settings.suppress_tokens or [])
    return text_of
