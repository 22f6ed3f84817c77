"""Counts what GPUs' compilers make of the hot layers. These are counts, and not times.

The exit status is 1 if a target is missed.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.counts.figures import figures_of, target_of
from tools.counts.gpus import GPUS, CannotRun, Gpu
from tools.counts.in_tree import launches_in
from tools.counts.machine_code import UnexpectedLoops
from tools.counts.picked import hot_launches, run_program, runner_for
from tools.counts.pipelines import Launch
from tools.hot_layers import HOT_LAYERS, HotLayer

_COLUMNS = ["Layer", "Kernel", "Instructions", "Target", "With the rest", "Loads", "Registers"]
_COLUMNS += ["Spills", "Spill accesses (innermost)", "Workgroups", "MB moved"]
_LEGEND = (
    "Instructions, loads and spill accesses are those in loops, for 100 multiply-adds. "
    "The rest is the code around the loops."
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev counts", description=__doc__)
    parser.add_argument("gpus", nargs="*", help=f"any of {', '.join(GPUS)} (default: all)")
    parser.add_argument(
        "--layers", default="", metavar="TEXT", help="those with this in their name"
    )
    parser.add_argument(
        "--in-tree",
        type=Path,
        metavar="FOLDER",
        help="the in-tree Vulkan backend's generated .glsl and .spv files",
    )
    options = parser.parse_args()
    if unknown := set(options.gpus) - set(GPUS):
        parser.error(f"no GPU is named {', '.join(sorted(unknown))}")
    if options.in_tree and not any(options.in_tree.glob("*.spv")):
        parser.error(f"--in-tree: {options.in_tree} holds no .spv file")
    layers = [each for each in HOT_LAYERS if options.layers in each.name]
    if not layers:
        parser.error(f"--layers: the layers are {', '.join(each.name for each in HOT_LAYERS)}")

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        programs = [Path(folder, f"{layer.name}.pte") for layer in layers]
        for layer, program in zip(layers, programs, strict=True):
            program.write_bytes(layer.export())
        gpus = [GPUS[name] for name in options.gpus or GPUS]
        for gpu in gpus:
            runner_for(gpu.driver.architecture)  # so that its build does not print among the tables
        print(_LEGEND)
        for gpu in gpus:
            print(f"\n### {gpu.title}\n\n{run_program(gpu, programs[0])['device']}\n")
            for row in [_COLUMNS, ["---"] * len(_COLUMNS)]:
                print(f"| {' | '.join(row)} |")
            for row in _rows(gpu, layers, programs, options.in_tree):
                print(f"| {' | '.join(row)} |", flush=True)
                missed |= any("MISSED" in cell for cell in row)
    return int(missed)


def _rows(
    gpu: Gpu, layers: Sequence[HotLayer], programs: Sequence[Path], in_tree: Path | None
) -> Iterator[list[str]]:
    for layer, program in zip(layers, programs, strict=True):
        own = hot_launches(gpu, program)
        kernels = " + ".join(each.kernel for each in own)
        yield [layer.name, kernels, *_cells(gpu, layer, own, target_of(gpu, layer))]
        if in_tree and (theirs := launches_in(in_tree, layer)):
            yield [layer.name, "in-tree", *_cells(gpu, layer, theirs, None)]


def _cells(gpu: Gpu, layer: HotLayer, launches: Sequence[Launch], target: int | None) -> list[str]:
    try:
        found = figures_of(gpu, layer, launches)
    except UnexpectedLoops as error:
        return [f"not counted: {error}", f"{target} MISSED" if target else "-"]
    except CannotRun:
        return ["the driver does not compile it", f"{target} MISSED" if target else "-"]
    verdict = "-"
    if target is not None:
        is_met = round(found.instructions) <= target and found.inner_spill_accesses == 0
        verdict = str(target) if is_met else f"{target} MISSED"
    return [
        f"{found.instructions:.0f}",
        verdict,
        f"{found.with_the_rest:.0f}",
        f"{found.loads:.1f}",
        str(found.registers),
        str(found.spills),
        f"{found.spill_accesses:.1f} ({found.inner_spill_accesses:.1f})",
        str(found.workgroups),
        f"{found.megabytes:.1f}",
    ]


try:
    sys.exit(main())
except (OSError, CannotRun, subprocess.CalledProcessError) as error:
    sys.exit(f"dev: {error}")
