"""How long an export takes, beside an earlier release of vkq."""

import subprocess
import sys
from pathlib import Path

from tools.benchmarks.measure import Run

_JOB = Path(__file__).with_name("export_job.py")
_ROUTES = {"export": "Tracing and vkq.export", "lower": "to_edge_transform_and_lower"}

# Model, route, and the least speed-up over commit 012e561.
_ROWS = [
    ("SmolLM2", "export", 4.0),
    ("SmolLM2", "lower", 1.5),
    ("MiniLM", "export", 0),
    ("MiniLM", "lower", 1.5),
    ("ResNet-50", "export", 0),
    ("ResNet-50", "lower", 1.5),
]


def exports(run: Run) -> None:
    run.table("Export, processor seconds", "Model", "Work", "vkq", "baseline", "Speed-up", "Target")
    for model, route, least in _ROWS:
        times = {"vkq": _seconds(Path(sys.executable), model, route)}
        if run.baseline:
            times["baseline"] = _seconds(run.baseline, model, route)
        run.row(
            model,
            _ROUTES[route],
            times["vkq"],
            times.get("baseline"),
            run.speedup(f"{model}'s {_ROUTES[route]}", times, least, over="baseline"),
            f"{least}x" if least else None,
        )


def _seconds(python: Path, model: str, route: str) -> float:
    # A new process has cold caches. Isolated mode keeps this checkout out of the baseline's path.
    job = subprocess.run([python, "-I", _JOB, model, route], capture_output=True, text=True)
    if job.returncode:
        raise RuntimeError(f"{python} failed to export {model}:\n{job.stderr}")
    return float(job.stdout.split()[-1])
