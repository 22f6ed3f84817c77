"""vkq devices"""

import os
from argparse import Namespace

from vkq._cli.output import Result, table
from vkq._errors import DeviceError
from vkq._format.runner import vkq_run


def run(_: Namespace) -> Result:
    try:
        return {"devices": _devices()}
    except DeviceError as error:
        # Whoever has set a variable wrongly needs this list the most.
        unset = {name: "" for name in os.environ if name.startswith("VKQ_")}
        devices = [device | {"selected": False} for device in _devices(**unset)]
        cause = str(error).partition(" The devices are:")[0]
        return {"devices": devices, "warning": cause}


def _devices(**variables: str) -> list[Result]:
    blocks = vkq_run("--describe-devices", **variables).strip().split("\n\n")
    return [_parse(block) for block in blocks]


def _parse(block: str) -> Result:
    device: Result = dict(line.split(": ", 1) for line in block.splitlines() if ": " in line)
    flags = {name: device[name] == "yes" for name in ("timestamps", "selected")}
    paths = {
        f"{device['tuning']} tuning": True,
        "int8 dot product": "accelerated" in (device["integer_dot"], device["mixed_dot"]),
        "fp16": device["float16"] == "accelerated",
        "subgroups": device["subgroups"] == "accelerated",
        "matrix units": device["cooperative_matrix"] == "accelerated",
        "mapped memory": device["memory"] == "mapped",
    }
    fast_paths = [name for name, taken in paths.items() if taken]
    return device | flags | {"index": int(device["index"]), "fast_paths": fast_paths}


def show(result: Result, _: Namespace) -> None:
    devices = result["devices"]
    table(
        ["", "Device", "Driver", "Vulkan", "Class", "Fast paths", "Timestamps"],
        (
            [
                f"{d['index']}{'*' if d['selected'] else ''}",
                *(d[key] for key in ("name", "driver", "vulkan", "class")),
                ", ".join(d["fast_paths"]),
                "yes" if d["timestamps"] else "no",
            ]
            for d in devices
        ),
    )
    if "warning" in result:
        print(f"\nwarning: {result['warning']}")
    else:
        print("\n* is used, unless --device or VKQ_DEVICE names another.")
    if all(device["class"] == "software" for device in devices):
        print("A software driver runs on the CPU. For a GPU, install its Vulkan driver.")
