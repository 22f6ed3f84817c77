"""A .pte that a release wrote loads, whole, in every later one."""

from pathlib import Path

import pytest
import torch
from executorch.runtime import Runtime

from support.reference import assert_same
from vkq.backend.serialization.container import FORMAT_VERSION

PROGRAMS = sorted(Path(__file__).parent.glob("*.pte"))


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
