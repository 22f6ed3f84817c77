"""Speech models on recordings: their transcripts beside the float models', and Whisper's time."""

import re
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import vkq
from benchmarks.command import default_export, vkq_command
from benchmarks.measure import Run, alternate, wall_clock
from benchmarks.peers import execute_timer, load_methods, lower
from devtools.families import FAMILIES
from vkq import recipes
from vkq_cli.hugging_face.processors import load_feature_extractor
from vkq_cli.hugging_face.sound import features_of, read_sound
from vkq_schemes import SPEECH_SCHEME

WHISPER, WAV2VEC2 = FAMILIES["Whisper"].checkpoint, FAMILIES["wav2vec2"].checkpoint
# LibriVox's readings of Sense and Sensibility, which are in the public domain.
_RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
_RATE = 16_000


def _recordings() -> list[Path]:
    if not _RECORDINGS.is_dir():
        raise SystemExit("the speech suites need Debian's pocketsphinx-testdata")
    return sorted(_RECORDINGS.glob("*.wav"))


def transcripts(run: Run) -> None:
    run.table("Transcripts", "Model", "Float", "`vkq generate`", "Same words")
    for name in (WHISPER, WAV2VEC2):
        recognize: Any = transformers.pipeline("automatic-speech-recognition", name)
        greedy = {"generate_kwargs": {"num_beams": 1}} if name == WHISPER else {}
        with default_export(run, name) as path:
            for recording in _recordings():
                expected = recognize(read_sound(recording, _RATE), **greedy)["text"].strip()
                actual = vkq_command("generate", path, recording).result["text"]
                run.row(name, expected, actual, str(_words(expected) == _words(actual)))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def whisper(run: Run) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER).eval()
    # XNNPACK has no lookup in a quantized table.
    peer_model = recipes.quantize(deepcopy(model), SPEECH_SCHEME, embeddings=False)
    features = features_of(load_feature_extractor(WHISPER), read_sound(_recordings()[0], _RATE))
    programs = recipes.export_encoder_decoder(recipes.quantize(model, SPEECH_SCHEME), features)
    peer_programs = recipes.export_encoder_decoder(peer_model, features)
    encoded = model.get_encoder()(features).last_hidden_state
    calls: dict[str, list[Tensor]] = {
        "encoder": [features],
        "text_decoder": [torch.tensor([[model.config.bos_token_id]]), encoded, torch.tensor([20])],
    }
    pte = run.program("whisper vkq", lambda: bytes(vkq.export(programs).buffer))
    ours = {name: load_methods(pte, name) for name in ("vkq", "vkq, mobile tuning")}
    run.table(f"Whisper-tiny in {SPEECH_SCHEME}, ms", "Work", *ours, "XNNPACK")
    for method, work in [("encoder", "30 seconds, encoded"), ("text_decoder", "Token 21")]:
        # Alone, XNNPACK's decoder finds zeros for the encoder's keys, which take it as long.
        lower_for_peer = partial(lower, "XNNPACK", peer_programs[method])
        peer = run.program(f"whisper {method} XNNPACK", lower_for_peer)
        timers = {
            name: wall_clock(partial(each[method], *calls[method])) for name, each in ours.items()
        }
        timers["XNNPACK"] = execute_timer(peer, calls[method], "XNNPACK")
        run.row(work, *alternate(timers, run.calls).values())
