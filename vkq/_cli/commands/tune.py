"""vkq tune"""

import contextlib
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from vkq._cli.arguments import runner_arguments
from vkq._cli.output import Result, table
from vkq._cli.typical_calls import typical_calls
from vkq._errors import DeviceError
from vkq._format import CANDIDATES
from vkq._format.program import ProgramFile
from vkq._format.runner import report_in, vkq_run
from vkq._progress import stage


def run(options: Namespace) -> Result:
    reports: list[Result] = []
    warnings: list[str] = []
    for method in _methods_to_tune(options):
        try:
            tuned, left_out = _tune_method(Namespace(**vars(options) | {"method": method}))
        except DeviceError as error:
            if not reports:
                raise
            tuned, left_out = [], [f"{method} was not tuned: {error}"]
        reports += tuned
        warnings += left_out
    return {
        "device": reports[0]["device"],
        "calls": [
            {
                **{key: each[key] for key in ("method", "inputs")},
                **{key: each["tune"][key] for key in ("trials", "kept_ms")},
            }
            for each in reports
        ],
        "files": sorted({file for each in reports for file in each["tune"]["files"]}),
        "warnings": warnings,
    }


def _methods_to_tune(options: Namespace) -> list[str]:
    """A decoder's `forward` stands for its second method too, which `generate` mostly calls."""
    has_second = options.method == "forward" and ProgramFile(options.program).has_candidates
    return [options.method, CANDIDATES] if has_second else [options.method]


def _tune_method(options: Namespace) -> tuple[list[Result], list[str]]:
    """Returns a report for each kind of call, and a warning for each later one that fails."""
    reports: list[Result] = []
    warnings: list[str] = []
    command = [*runner_arguments(options), "--json", "--fill-inputs"]
    variables = {"VKQ_PIPELINE_CACHE": str(options.cache)} if options.cache else {}

    def tune(inputs: list[str]) -> Result:
        given = [f"--input={each}" for each in inputs]
        report = report_in(vkq_run(*command, "--tune", *given, **variables))
        return report | {"method": options.method}

    with tempfile.TemporaryDirectory() as folder:
        calls = {"the given inputs": [options.input]} if options.input else {}
        calls = calls or typical_calls(options.program, options.method, Path(folder))
        for name, attempts in calls.items():
            with stage(f"trying each kernel of {options.method} on {name}"):
                try:
                    reports.append(_first_that_runs(tune, attempts))
                except DeviceError as error:
                    if not reports:
                        raise
                    warnings.append(f"{name} of {options.method} were not tuned: {error}")
    return reports, warnings


def _first_that_runs(tune: Callable[[list[str]], Result], attempts: list[list[str]]) -> Result:
    for inputs in attempts[:-1]:
        with contextlib.suppress(DeviceError):
            return tune(inputs)
    return tune(attempts[-1])


def show(result: Result, options: Namespace) -> None:
    print(f"device: {result['device']}")
    for call in result["calls"]:
        print(f"\nmethod: {call['method']}\ninputs: {', '.join(call['inputs']) or 'none'}")
        trials = call["trials"]
        table(
            [">Step", "Node", ">Alike", ">Tried", "Kept", "From the tuning of", ">ms"],
            (
                [
                    *(kept[key] for key in ("step", "node", "alike_steps")),
                    sum(each["step"] == kept["step"] for each in trials),
                    kept["kernels"],
                    kept["tunings"],
                    f"{kept['ms']:,.3f}",
                ]
                for kept in trials
                if kept["kept"]
            ),
        )
        print(f"\nThe kept kernels take {call['kept_ms']:,.3f} ms.")
        for each in trials:
            if each["dropped"]:
                print(f"dropped at step {each['step']}: {each['kernels']}: {each['dropped']}")
    print()
    for file in result["files"]:
        print(f"wrote {file}")
    if options.cache:
        print(
            f"A load uses this if its pipeline_cache option (VKQ_PIPELINE_CACHE) is {options.cache}"
        )
    for warning in result["warnings"]:
        print(f"warning: {warning}")
