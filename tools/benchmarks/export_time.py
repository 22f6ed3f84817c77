"""How long `vkq export` takes with no flag."""

import tempfile
from pathlib import Path

from examples import semantic_search
from tools.benchmarks import smollm
from tools.benchmarks.command import vkq_command
from tools.benchmarks.measure import Run

# Half of what commit a4e03c5 takes for SmolLM2 on two cores of an AMD EPYC. It holds only there.
_MOST_PROCESSOR_SECONDS = 90


def exports(run: Run) -> None:
    run.table("`vkq export`", "Model", "Seconds", "Processor seconds", "Peak, GB", "Of the target")
    for model in (smollm.MODEL, semantic_search.MODEL):
        with tempfile.TemporaryDirectory() as scratch:
            folder = run.reuse or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            done = vkq_command("export", model, "-o", folder / f"{Path(model).name}.pte")
        verdict = None
        if model == smollm.MODEL:
            share = done.processor_seconds / _MOST_PROCESSOR_SECONDS
            verdict = run.at_most("the time of SmolLM2's export", share, 1)
        figures = done.seconds, done.processor_seconds, done.peak_bytes / 1e9
        run.row(Path(model).name, *figures, verdict)
