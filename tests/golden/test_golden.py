"""A .pte that a release wrote loads, whole, in every later one."""

from pathlib import Path

import pytest
import torch

from support.programs import load
from support.reference import assert_same
from vkq.backend.serialization.container import FORMAT_VERSION

PROGRAMS = sorted(Path(__file__).parent.glob("*.pte"))


def test_every_format_version_has_a_program():
    versions = {path.stem.split("_")[0] for path in PROGRAMS}
    assert versions == {f"v{version}" for version in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_it_gives_the_recorded_answers(path, tuning):
    run = load(path.read_bytes())
    for args, expected in torch.load(path.with_suffix(".pt")):
        assert_same(run(*args), expected)
