"""Calls vkq-run, so that the figures are those of a device's own command."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from vkq._errors import DeviceError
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
        raise DeviceError(f"vkq-run was ended by {signal.Signals(-done.returncode).name}")
    if done.returncode != 0:
        cause = done.stderr.rpartition("vkq-run: ")[2].strip()
        raise DeviceError(f"{cause}. {_DRIVER_ADVICE}" if "no Vulkan driver" in cause else cause)
    return done.stdout


def report_in(output: str) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(output.splitlines()[-1])  # a driver may print too
    return report
