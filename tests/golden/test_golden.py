"""A .pte that a release wrote loads, whole, in every later one."""

from pathlib import Path

import pytest
import torch
from executorch.runtime import Runtime

import vkq
from support.reference import assert_same
from vkq._models.data.audio import synthetic_speech
from vkq.backend.serialization.container import FORMAT_VERSION

PROGRAMS = sorted(Path(__file__).parent.glob("*.pte"))
EXPORTS = Path(__file__).with_name("exports")


def test_every_format_version_has_a_program():
    versions = {path.stem.split("_")[0] for path in PROGRAMS}
    assert versions == {f"v{version}" for version in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_it_gives_the_recorded_answers(path, tuning):
    weights = path.with_suffix(".ptd")
    program = Runtime.get().load_program(path, data_path=weights if weights.exists() else None)
    for *named, args, expected in torch.load(path.with_suffix(".pt")):
        method = program.load_method(named[0] if named else "forward")
        assert_same(method.execute(args), expected)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_it_gives_them_without_executorch_and_from_each_clone(path):
    model = vkq.load(path)
    for *named, args, expected in torch.load(path.with_suffix(".pt")):
        assert_same(model(*args, method=named[0] if named else None), expected)
        model = model.clone()


def test_what_an_earlier_release_exported_still_generates():
    """`vkq export --scheme float` of commit a4e03c5 wrote these tiny models, which record no task.

    The texts are what transformers generated with the checkpoints.
    """
    decoder, whisper = (vkq.load(EXPORTS / f"v2_{name}.pte") for name in ("decoder", "whisper"))
    assert (decoder.task, whisper.task) == ("text-generation", "automatic-speech-recognition")
    assert decoder.generate("hello", max_new_tokens=8) == "ObnJqqqq"
    assert whisper.generate(synthetic_speech(9000, 16000), max_new_tokens=8) == "SjMKoJKn"
