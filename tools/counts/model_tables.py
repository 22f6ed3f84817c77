"""Prints the estimates of whole models, with the dispatches that cost most."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeAlias

from tools.benchmarks.measure import Run
from tools.counts.estimate import BANDWIDTH, PHONES
from tools.counts.gpus import FOLDER, GPUS, CannotRun
from tools.counts.models import FEW_TOKENS, IN_TREE, ONE_TOKEN, VKQ, Model, Task, least_token_bytes
from tools.counts.whole_models import Counted, TaskEstimate, estimate_task, longest_submission

_LEGEND = """\
Times are ESTIMATES from counts, and none was measured. Instructions are issue slots for all lanes,
in millions. Waves are those that a core holds. Lines are the 64-byte cache lines that waves
request, with their ratio to the distinct ones."""
_DISPATCH_COLUMNS = ["Kernel", "Times", "Workgroups", "Instructions", "A thread's", "Registers"]
_DISPATCH_COLUMNS += [
    "Waves",
    "Spills",
    "Lines, thousands",
    "DRAM, MB",
    "Limit",
    "Est. ms",
    "Share",
]
_SUBMISSION_MS = 8
_TASK_COLUMNS = ["Work", "GPU", "vkq", "Tokens a second"]
_TASK_COLUMNS += [f"Longest submission (at most {_SUBMISSION_MS})", "in-tree", "Speed-up", "Target"]
_TOKEN_OVER_READING, _FEW_OVER_ONE = 1.25, 1.3
_PUBLISHED_GPU = "a750"


@dataclass(frozen=True)
class _Seconds:
    ours: float
    longest_submission: float
    in_tree: float | None


_Found: TypeAlias = dict[tuple[Model, Task, str], _Seconds]  # the last is a GPU's name


def print_models(run: Run, models: Sequence[Model], gpus: Sequence[str], most_rows: int) -> None:
    print(_LEGEND)
    found: _Found = {}
    for model in models:
        found |= _print_model(run, model, gpus, most_rows)
    _print_times(run, found)
    if run.in_tree and _PUBLISHED_GPU in gpus:
        _print_errors(run, found)


def _print_model(run: Run, model: Model, gpus: Sequence[str], most_rows: int) -> _Found:
    """Prints the dispatches of each task on each GPU."""
    found: _Found = {}
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "model.pte")
        program.write_bytes(model.export(VKQ) or b"")
        for task, gpu in product(model.tasks, gpus):
            ours = estimate_task(gpu, model, task, program)
            run.table(f"{model.name}, {task.name}, {GPUS[gpu].title}", *_DISPATCH_COLUMNS)
            print_dispatches(run, gpu, ours, most_rows)
            longest = longest_submission(gpu, task, program, ours)
            theirs = _in_tree_seconds(run, gpu, model, task)
            found[model, task, gpu] = _Seconds(ours.seconds, longest, theirs)
    return found


def _print_times(run: Run, found: _Found) -> None:
    run.table("Estimated times, ms", *_TASK_COLUMNS)
    for (model, task, gpu), seconds in found.items():
        name = f"{model.name}, {task.name}"
        subject = f"{name} on {gpu}"
        times = {VKQ: 1e3 * seconds.ours}
        times |= {IN_TREE: 1e3 * seconds.in_tree} if seconds.in_tree else {}
        speedup = run.speedup(subject, times, task.least_speedup)
        target = f"{task.least_speedup:g}x" if task.least_speedup else None
        if task is ONE_TOKEN:
            ratio = seconds.ours / (least_token_bytes() / BANDWIDTH)
            target = f"{run.at_most(subject, ratio, _TOKEN_OVER_READING)} of reading"
        if task in FEW_TOKENS:
            ratio = seconds.ours / found[model, FEW_TOKENS[task], gpu].ours
            target = f"{run.at_most(subject, ratio, _FEW_OVER_ONE)} of one token"
        longest = 1e3 * seconds.longest_submission
        if longest > _SUBMISSION_MS:
            run.missed.append(f"a submission of {subject}")
        rate = task.tokens / seconds.ours if task.tokens else None
        cells = times[VKQ], rate, longest, times.get(IN_TREE), speedup, target
        run.row(name, GPUS[gpu].title, *cells)


def _print_errors(run: Run, found: _Found) -> None:
    title = "The estimate's error: the in-tree backend on a Galaxy S24, ms"
    run.table(title, "Work", "Estimated", "Published", "Error")
    for (model, task, gpu), seconds in found.items():
        if seconds.in_tree and task.published_ms and gpu == _PUBLISHED_GPU:
            estimated = 1e3 * seconds.in_tree
            error = f"{estimated / task.published_ms - 1:+.0%}"
            run.row(f"{model.name}, {task.name}", estimated, task.published_ms, error)


def _in_tree_seconds(run: Run, gpu: str, model: Model, task: Task) -> float | None:
    """Returns None where that backend does not run the model. Its slow exports are kept."""
    if not run.in_tree:
        return None
    program = FOLDER / IN_TREE / f"{model.name}.pte"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_bytes(model.export(IN_TREE) or b"")
    if not program.stat().st_size:
        return None
    try:
        return estimate_task(gpu, model, task, program, run.in_tree).seconds
    except CannotRun as error:
        print(f"\nThe in-tree backend does not run it: {str(error).splitlines()[-1]}")
        return None


def print_dispatches(run: Run, gpu: str, task: TaskEstimate, most_rows: int) -> None:
    """Those with one pipeline and one size share a row, whose counts are of one of them."""
    alike: dict[object, list[Counted]] = defaultdict(list)
    for each in task.dispatches:
        work = each.dispatch.work
        alike[work.launch.code, work.launch.groups, round(work.in_all.slots)].append(each)
    by_cost = sorted(alike.values(), key=lambda group: -sum(each.seconds for each in group))
    for group in by_cost[:most_rows]:
        dispatch, seconds = group[-1].dispatch, sum(each.seconds for each in group)
        work = dispatch.work
        excess = work.requested_lines / max(work.distinct_lines, 1)
        run.row(
            work.launch.kernel,
            f"{sum(each.times for each in group):g}",
            str(work.workgroups),
            work.in_all.slots * work.lanes / 1e6,
            f"{work.in_all.slots:,.0f}",
            str(work.pipeline.registers),
            str(PHONES[gpu].resident_waves(work)),
            str(work.pipeline.spills),
            f"{work.requested_lines / 1e3:,.0f} ({excess:.1f}x)",
            f"{dispatch.dram_bytes / 1e6:.1f}",
            dispatch.limit,
            1e3 * seconds,
            f"{seconds / task.seconds:.0%}",
        )
    everything = task.dispatches
    slots = sum(e.times * e.dispatch.work.in_all.slots * e.dispatch.work.lanes for e in everything)
    lines = sum(each.times * each.dispatch.work.requested_lines for each in everything)
    moved = sum(each.times * each.dispatch.dram_bytes for each in everything)
    totals = [f"{sum(each.times for each in everything):g}", None, slots / 1e6, *[None] * 4]
    run.row("In all", *totals, f"{lines / 1e3:,.0f}", moved / 1e6, None, 1e3 * task.seconds, None)
