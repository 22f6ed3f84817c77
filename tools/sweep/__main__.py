"""The command line of ./dev sweep."""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from tools.sweep.architectures import GROUPS, Architecture, architectures
from tools.sweep.outcomes import CRASHED, FAULTS, WHOLE, Outcome, read_outcomes, write_outcomes
from tools.sweep.page import PAGE, page_of, summary_of
from tools.sweep.trial import MOST_SECONDS, prepare_process, try_architecture


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev sweep",
        description="Exports and runs a tiny random model of each architecture, and rewrites "
        "the page of supported models. All of them take about two processor hours.",
    )
    parser.add_argument("model_types", nargs="*", help="such as llama; by default all")
    parser.add_argument("--group", action="append", choices=GROUPS, metavar="GROUP")
    parser.add_argument("--resume", action="store_true", help="pass over those that were whole")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--tracebacks", action="store_true", help="also print each refusal's")
    parser.add_argument(
        "--int8-activations",
        action="store_true",
        help="try those that were whole with the default scheme, and record nothing",
    )
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    chosen = [each for each in architectures() if each.group in (options.group or GROUPS)]
    if unknown := set(options.model_types) - {name for a in chosen for name in a.model_types}:
        parser.error(f"transformers lists no such architecture: {', '.join(sorted(unknown))}")
    if options.model_types:
        chosen = [each for each in chosen if set(each.model_types) & set(options.model_types)]

    outcomes = read_outcomes()
    whole = [c for c in chosen if outcomes.get(c.group, {}).get(c.model_type) == Outcome(WHOLE)]
    if options.int8_activations:
        found = [outcome for _, outcome in _tried(whole, options)]
        return int(any(each.status != WHOLE for each in found))
    if options.resume:
        chosen = [each for each in chosen if each not in whole]
    faults = 0
    for architecture, outcome in _tried(chosen, options):
        faults += outcome.status in FAULTS
        for model_type in architecture.model_types:
            outcomes.setdefault(architecture.group, {})[model_type] = outcome
        write_outcomes(outcomes)
    PAGE.write_text(page_of(outcomes))
    print(summary_of(outcomes))
    return 1 if faults else 0


def _tried(
    chosen: list[Architecture], options: argparse.Namespace
) -> Iterator[tuple[Architecture, Outcome]]:
    """Prints and yields each outcome as it comes."""
    settings = options.tracebacks, options.int8_activations
    with ThreadPoolExecutor(options.jobs) as jobs:
        trials = {jobs.submit(_in_own_process, each, *settings): each for each in chosen}
        for trial in as_completed(trials):
            architecture, outcome = trials[trial], trial.result()
            print(f"{architecture.group}, {architecture.model_type}: {outcome}", flush=True)
            yield architecture, outcome


def _in_own_process(architecture: Architecture, *settings: bool) -> Outcome:
    """A crash or a hang then ends only this trial. The processes share their imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tools.sweep.trial", "vkq._models.driver"])
    with ProcessPoolExecutor(1, context, initializer=prepare_process) as process:
        try:
            return process.submit(try_architecture, architecture, *settings).result()
        except BrokenProcessPool:
            return Outcome(CRASHED, f"the process died, or took more than {MOST_SECONDS} s")


if __name__ == "__main__":
    sys.exit(main())
