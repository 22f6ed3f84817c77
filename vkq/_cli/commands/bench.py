"""vkq bench"""

import json
import statistics
import tempfile
from argparse import Namespace
from collections import Counter, defaultdict
from pathlib import Path

from vkq._cli.arguments import runner_arguments
from vkq._cli.output import Result, table
from vkq._files.companions import weights_of
from vkq._files.saving.checks import check_distinct, check_writable
from vkq._format.runner import report_in, vkq_run
from vkq._progress import stage

_LISTED = 15


def run(options: Namespace) -> Result:
    data = weights_of(options.program, options.data)
    inputs = [options.program, data, *map(Path, options.input)]
    check_distinct([options.trace, options.etdump], inputs)
    for path in filter(None, [options.trace, options.etdump]):
        check_writable(path)  # vkq-run refuses to replace a file of another kind
    call = [*runner_arguments(options), "--json", "--fill-inputs"]
    call += [f"--input={each}" for each in options.input]
    with tempfile.TemporaryDirectory() as folder:
        # Drivers keep caches of their own, which would make a cold load look warm.
        caches = ["VKQ_PIPELINE_CACHE", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"]
        variables = dict.fromkeys([*caches, "XDG_CACHE_HOME"], folder)
        trace = options.trace or Path(folder, "trace.json")
        with stage("loading with empty caches"):
            cold = report_in(vkq_run(*call, **variables))
        call += [f"--repeat={options.repeat}", f"--trace={trace}"]
        call += [f"--etdump={options.etdump}"] if options.etdump else []
        with stage(f"loading again, and timing {options.repeat} calls"):
            warm = report_in(vkq_run(*call, **variables))
        events = json.loads(trace.read_text(errors="replace"))["traceEvents"]
    starts = ("load_ms", "first_call_ms")
    return {
        **{key: warm[key] for key in ("device", "inputs", "calls", "latency_ms")},
        "cold": {key: cold[key] for key in starts},
        "warm": {key: warm[key] for key in starts},
        "dispatches": _dispatches(events),
    }


def _dispatches(events: list[Result]) -> list[Result]:
    """Each dispatch's median over the traced calls, in the order that they run."""
    times, seen = defaultdict(list), Counter[tuple[str, str, int, int]]()
    for event in events:
        if event["name"] == "Method::execute":
            seen.clear()
        elif event.get("cat") == "dispatch":
            where = event["args"]
            key = event["name"], where["node"], where["instruction"], where["step"]
            seen[key] += 1
            times[key, seen[key]].append(event["dur"] / 1e3)
    return [
        {"kernel": kernel, "node": node, "step": step, "ms": statistics.median(each)}
        for ((kernel, node, _, step), _), each in times.items()
    ]


def show(result: Result, options: Namespace) -> None:
    print(f"device: {result['device']}\ninputs: {', '.join(result['inputs']) or 'none'}")
    table(
        ["Caches", ">Load, ms", ">First call, ms"],
        ([name, *(f"{ms:,.1f}" for ms in result[name].values())] for name in ("cold", "warm")),
    )
    latency = result["latency_ms"]
    table(
        [">Calls", *(f">{name}, ms" for name in latency)],
        [[result["calls"], *(f"{ms:,.3f}" for ms in latency.values())]],
    )
    _show_dispatches(result["dispatches"])
    if options.trace:
        print(f"\nwrote {options.trace}; open it at https://ui.perfetto.dev")
    if options.etdump:
        print(f"\nwrote {options.etdump}")


def _show_dispatches(dispatches: list[Result]) -> None:
    if not dispatches:
        print("\nNo dispatch was timed: there is none, or the device has no timestamps.")
        return
    total = sum(each["ms"] for each in dispatches) or 1
    by_kernel = defaultdict(list)
    for each in dispatches:
        by_kernel[each["kernel"]].append(each["ms"])

    def share(ms: float) -> list[str]:
        return [f"{ms:,.3f}", f"{ms / total:.1%}"]

    kernels = sorted(by_kernel.items(), key=lambda item: -sum(item[1]))
    table(
        ["Kernel", ">Dispatches", ">ms", ">Share"],
        ([name, len(times), *share(sum(times))] for name, times in kernels),
    )
    slowest = sorted(dispatches, key=lambda each: -each["ms"])[:_LISTED]
    table(
        [">Step", "Node", "Kernel", ">ms", ">Share"],
        ([each["step"], each["node"], each["kernel"], *share(each["ms"])] for each in slowest),
    )
    if len(dispatches) > _LISTED:
        print(f"\nThe slowest {_LISTED} of {len(dispatches)} dispatches; --json has them all.")
