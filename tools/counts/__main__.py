"""Counts what GPUs' compilers make of the hot layers, and estimates whole models on two phones.

Nothing here is a measured time. The exit status is 1 if a target is missed.
"""

import argparse
import logging
import subprocess
import sys
import warnings
from pathlib import Path

import torch

from tools.benchmarks.measure import Run
from tools.counts.estimate import PHONES
from tools.counts.gpus import GPUS, CannotRun
from tools.counts.layer_tables import print_layers
from tools.counts.model_tables import print_models
from tools.counts.models import MODELS
from tools.hot_layers import HOT_LAYERS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev counts", description=__doc__)
    parser.add_argument("gpus", nargs="*", help=f"any of {', '.join(GPUS)} (default: all)")
    parser.add_argument(
        "--layers", nargs="?", const="", metavar="TEXT", help="only layers, with this in their name"
    )
    parser.add_argument(
        "--models",
        nargs="*",
        choices=MODELS,
        metavar="NAME",
        help=f"only whole models, on {' and '.join(PHONES)}: any of {', '.join(MODELS)}, or all",
    )
    parser.add_argument(
        "--rows", type=int, default=8, help="how many of a model's costliest dispatches to show"
    )
    parser.add_argument(
        "--in-tree",
        type=Path,
        metavar="LIBRARY",
        help="a shared library that registers ExecuTorch's in-tree VulkanBackend",
    )
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.gpus) - set(GPUS):
        parser.error(f"no GPU is named {', '.join(sorted(unknown))}")
    if options.in_tree and not options.in_tree.is_file():
        parser.error(f"--in-tree: {options.in_tree} is not a file")
    layers = [each for each in HOT_LAYERS if (options.layers or "") in each.name]
    if not layers:
        parser.error(f"--layers: the layers are {', '.join(each.name for each in HOT_LAYERS)}")
    gpus = options.gpus or list(GPUS)
    phones = [each for each in gpus if each in PHONES]
    if options.models is not None and not phones:
        parser.error(f"--models: whole models are estimated only on {' and '.join(PHONES)}")

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    run = Run(calls=0, in_tree=options.in_tree)
    wants_all = options.layers is None and options.models is None
    with torch.no_grad():
        if wants_all or options.layers is not None:
            print_layers(run, layers, gpus)
        if phones and (wants_all or options.models is not None):
            print_models(run, [MODELS[n] for n in options.models or MODELS], phones, options.rows)
    print(f"\nmissed: {', '.join(run.missed) or 'none'}")
    return int(bool(run.missed))


try:
    sys.exit(main())
except (OSError, CannotRun, subprocess.CalledProcessError) as error:
    sys.exit(f"dev: {error}")
