"""Speech models on recordings: their transcripts beside the float models', and Whisper's time."""

import re
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch import Tensor

import vkq
from tools.benchmarks.command import default_export, vkq_command
from tools.benchmarks.measure import Run, Timer, alternate, wall_clock
from tools.benchmarks.peers import load, load_methods, lower
from tools.families import FAMILIES
from vkq import recipes
from vkq._files.audio import read_audio
from vkq._format.schemes import CAUTIOUS_SCHEME
from vkq._models.adapters.encoder_decoder import TextDecoder
from vkq._models.caches.last_result import LastResult
from vkq._models.data.audio import features_of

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
                expected = recognize(read_audio(recording, _RATE), **greedy)["text"].strip()
                actual = vkq_command("generate", path, recording).result["text"]
                run.row(name, expected, actual, str(_words(expected) == _words(actual)))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _timer(methods: Any, name: str, calls: dict[str, list[Tensor]]) -> Timer:
    """The decoder takes the device's own encoded source, and must have had the earlier tokens."""
    if name == "encoder":
        return wall_clock(partial(methods[name], *calls[name]))
    token, _, position = calls[name]
    (encoded,) = methods["encoder"](*calls["encoder"])
    for earlier in torch.arange(int(position)).split(1):
        methods[name](token, encoded, earlier)
    return wall_clock(partial(methods[name], token, encoded, position))


def whisper(run: Run) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER).eval()
    # XNNPACK has no lookup in a quantized table.
    peer_model = recipes.quantize(deepcopy(model), CAUTIOUS_SCHEME, embeddings=False)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    features = features_of(extractor, read_audio(_recordings()[0], _RATE))
    programs = recipes.export_encoder_decoder(recipes.quantize(model, CAUTIOUS_SCHEME), features)
    # Alone, XNNPACK's decoder finds zeros for the encoder's keys, which take it as long. It is
    # spared the comparison with the last encoded source, which would refuse it.
    with patch.object(LastResult, "equals", lambda _self, _given: torch.tensor([True])):
        decoder = TextDecoder(peer_model, features, None, 448, 8, None, "all")
        peer_programs = decoder.trace()
    encoded = model.get_encoder()(features).last_hidden_state
    calls: dict[str, list[Tensor]] = {
        "encoder": [features],
        "text_decoder": [torch.tensor([[model.config.bos_token_id]]), encoded, torch.tensor([20])],
    }
    pte = run.program("whisper vkq", lambda: bytes(vkq.export(programs).buffer))
    ours = {name: load_methods(pte, name) for name in ("vkq", "vkq, mobile tuning")}
    run.table(f"Whisper-tiny in {CAUTIOUS_SCHEME}, ms", "Work", *ours, "XNNPACK")
    for method, work in [("encoder", "30 seconds, encoded"), ("text_decoder", "Token 21")]:
        lower_for_peer = partial(lower, "XNNPACK", peer_programs[method])
        peer = run.program(f"whisper {method} XNNPACK", lower_for_peer)
        timers = {name: _timer(each, method, calls) for name, each in ours.items()}
        peer_methods = {"encoder": lambda _: [encoded], method: load(peer, "XNNPACK")}
        timers["XNNPACK"] = _timer(peer_methods, method, calls)
        run.row(work, *alternate(timers, run.calls).values())
