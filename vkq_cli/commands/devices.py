"""vkq devices"""

from argparse import Namespace

from vkq_cli.output import Result, table
from vkq_cli.runner import vkq_run


def run(_: Namespace) -> Result:
    blocks = vkq_run("--describe-devices").strip().split("\n\n")
    return {"devices": [_parse(block) for block in blocks]}


def _parse(block: str) -> Result:
    device: Result = dict(line.split(": ", 1) for line in block.splitlines() if ": " in line)
    flags = {name: device[name] == "yes" for name in ("timestamps", "selected")}
    paths = {
        f"{device['tuning']} tuning": True,
        "int8 dot product": device["integer_dot"] == "accelerated",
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
    print("\n* is used, unless --device or VKQ_DEVICE names another.")
    if all(device["class"] == "software" for device in devices):
        print("A software driver runs on the CPU. For a GPU, install its Vulkan driver.")
