"""Runs the vkq command in a process of its own, as a user does."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.benchmarks.measure import Run


@dataclass(frozen=True)
class Finished:
    result: Any
    seconds: float
    processor_seconds: float
    peak_bytes: int  # resident, with the pages of the files that it has mapped


def vkq_command(*arguments: str | Path) -> Finished:
    start = time.perf_counter()
    command: list[str | Path] = [sys.executable, "-m", "vkq", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"vkq {arguments[0]} failed")
    seconds, processor_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Finished(json.loads(output), seconds, processor_seconds, 1024 * usage.ru_maxrss)


def exported(run: Run, name: str, model: str, *flags: str | Path) -> bytes:
    def build() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            vkq_command("export", model, *flags, "-o", Path(folder, "model.pte"))
            return Path(folder, "model.pte").read_bytes()

    return run.program(name, build)


@contextmanager
def default_export(run: Run, model: str) -> Iterator[Path]:
    """The .pte that `vkq export` writes with no flag, with its tokenizer's folder beside it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(run.reuse or folder, f"{Path(model).name}.pte")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            vkq_command("export", model, "-o", path)
        yield path
