"""Finds the files that belong to a .pte."""

import os
from pathlib import Path

from vkq._files.saving.checks import real_path
from vkq._files.signatures import needs_ptd


def beside(program: Path, suffix: str) -> Path:
    """Returns where a .pte has its ".ptd" or its ".tokenizer".

    That is beside the given path. If the path is a link, and only the file that it leads to has
    such a neighbour, it is that one.
    """
    given, linked = program.with_suffix(suffix), real_path(program).with_suffix(suffix)
    return linked if not os.path.lexists(given) and linked.exists() else given


def weights_of(program: Path, given: Path | None) -> Path | None:
    """Returns the .ptd that was given, or the one beside a .pte that needs one."""
    weights = beside(program, ".ptd")
    return given or (weights if needs_ptd(program) and weights.exists() else None)
