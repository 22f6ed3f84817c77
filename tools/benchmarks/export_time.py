"""How long `vkq export` takes with no flag."""

import tempfile
from pathlib import Path

from examples import semantic_search
from tools.benchmarks import smollm
from tools.benchmarks.command import vkq_command
from tools.benchmarks.measure import Run


def exports(run: Run) -> None:
    run.table("`vkq export`", "Model", "Seconds", "Processor seconds", "Peak, GB")
    for model in (smollm.MODEL, semantic_search.MODEL):
        with tempfile.TemporaryDirectory() as scratch:
            folder = run.reuse or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            done = vkq_command("export", model, "-o", folder / f"{Path(model).name}.pte")
        run.row(Path(model).name, done.seconds, done.processor_seconds, done.peak_bytes / 1e9)
