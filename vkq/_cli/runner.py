"""Calls vkq-run, so that the figures are those of a device's own command."""

import json
import os
import signal
import subprocess
from argparse import Namespace
from pathlib import Path

from vkq._cli.output import CommandError, Result
from vkq._files.saving.export_files import beside
from vkq._files.saving.signatures import needs_ptd
from vkq._format.installed import runner_path

_DRIVER_ADVICE = (
    "On Debian or Ubuntu: apt install mesa-vulkan-drivers (AMD, Intel, Arm boards and lavapipe); "
    "on Fedora: dnf install mesa-vulkan-drivers; NVIDIA's comes with its own driver"
)


def vkq_run(*arguments: str | Path, **variables: str) -> str:
    done = subprocess.run(
        [runner_path(), *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode < 0:
        raise CommandError(f"vkq-run was ended by {signal.Signals(-done.returncode).name}")
    if done.returncode != 0:
        cause = done.stderr.rpartition("vkq-run: ")[2].strip()
        raise CommandError(f"{cause}. {_DRIVER_ADVICE}" if "no Vulkan driver" in cause else cause)
    return done.stdout


def weights_of(options: Namespace) -> Path | None:
    """The .ptd that was given, or the one beside a .pte that needs one."""
    given: Path | None = options.data
    weights = beside(options.program, ".ptd")
    return given or (weights if needs_ptd(options.program) and weights.exists() else None)


def program_arguments(options: Namespace) -> list[str | Path]:
    data = weights_of(options)
    method = [options.program.absolute(), "--method", options.method]
    return [*method, f"--data={data}"] if data else method


def report_in(output: str) -> Result:
    report: Result = json.loads(output.splitlines()[-1])  # a driver may print too
    return report
