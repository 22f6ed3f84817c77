"""Prints the counts of the hot layers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.benchmarks.measure import Run
from tools.benchmarks.peers import lower
from tools.counts.figures import figures_of, target_of
from tools.counts.gpus import GPUS, CannotRun, Gpu
from tools.counts.launches import Launch
from tools.counts.picked import picked_launches, run_program, runner_for
from tools.counts.recording import in_tree_launches
from tools.hot_layers import HotLayer

_COLUMNS = ["Layer", "Kernel", "Instructions", "Target", "In all", "Loads", "Registers"]
_COLUMNS += ["Spills", "Spill accesses (innermost)", "Workgroups", "Lines"]
_LEGEND = """\
Instructions, loads and spill accesses are those in the loops of a layer's costliest dispatch, for
100 multiply-adds. "In all" has all the instructions of all its dispatches. Lines are the cache
lines that waves request, over the distinct ones."""


def print_layers(run: Run, layers: Sequence[HotLayer], gpu_names: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        programs = {layer.name: Path(folder, f"{layer.name}.pte") for layer in layers}
        peers = {layer.name: Path(folder, f"{layer.name} in-tree.pte") for layer in layers}
        for layer in layers:
            programs[layer.name].write_bytes(layer.export())
            if run.in_tree and layer.in_tree_has_it:
                peers[layer.name].write_bytes(lower("in-tree", *layer.build()) or b"")
        gpus = [GPUS[name] for name in gpu_names]
        for gpu in gpus:
            runner_for(gpu.driver.architecture)  # so that its build does not print among the tables
        print(_LEGEND)
        for gpu in gpus:
            device = run_program(gpu, programs[layers[0].name])["device"]
            run.table(f"{gpu.title}: {device}", *_COLUMNS)
            for layer in layers:
                ours = picked_launches(gpu, programs[layer.name])
                _print_row(run, gpu, layer, ours, target_of(gpu, layer))
                if run.in_tree and layer.in_tree_has_it:
                    theirs = in_tree_launches(gpu, peers[layer.name], [], run.in_tree)
                    _print_row(run, gpu, layer, theirs, target=None)


def _print_row(
    run: Run, gpu: Gpu, layer: HotLayer, launches: Sequence[Launch], target: int | None
) -> None:
    try:
        found = figures_of(gpu, layer, launches)
    except CannotRun:
        run.missed += [f"{layer.name} on the {gpu.title}"] * bool(target)
        run.row(layer.name, "the driver does not compile it")
        return
    verdict = str(target) if target else None
    if target and (round(found.instructions) > target or found.inner_spill_accesses > 0):
        run.missed.append(f"{layer.name} on the {gpu.title}")
        verdict = f"{target} MISSED"
    run.row(
        layer.name,
        found.kernel,
        f"{found.instructions:.0f}",
        verdict,
        f"{found.in_all:.0f}",
        f"{found.loads:.1f}",
        str(found.registers),
        str(found.spills),
        f"{found.spill_accesses:.1f} ({found.inner_spill_accesses:.1f})",
        str(found.workgroups),
        f"{found.lines:.1f}x",
    )
