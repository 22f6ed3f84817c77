"""Reads what a .pte holds, with no device."""

import zlib
from collections import Counter, defaultdict
from pathlib import Path

from vkq._cli.output import Result
from vkq._format import BACKEND_ID, EXTERNAL_WEIGHTS, GPUS, HEADER, KIND, PRECISION, TASK, Feature
from vkq._format.c_api import reason_for_executorch
from vkq._format.plan import decode
from vkq._format.program import ProgramFile, calls_of, dtype_of

_ONE_TOKEN = "one token"
_UNDESCRIBED = {"role": "constant", "format": "not recorded", "elements": 0}
# Most of a plan says how its kernels are launched, which is of no use here.
_LAST_FIELDS = {"Dispatch": "kernel", "Choice": "dispatches", "Step": "only_if"}


def describe_program(path: Path) -> Result:
    file = ProgramFile(path)
    constants = file.constant_methods
    return {
        "file": str(path),
        "bytes": path.stat().st_size,
        "kind": constants.get(KIND, [None])[0],
        "task": constants.get(TASK, [None])[0],
        "needs_executorch": reason_for_executorch(path),
        "methods": [_method(file, each) for each in file.methods if each["name"] not in constants],
        "constant_methods": constants,
    }


def _method(file: ProgramFile, plan: Result) -> Result:
    operators = (plan["operators"][call["op_index"]] for call in calls_of(plan, "KernelCall"))
    return {
        "name": plan["name"],
        "inputs": [_argument(plan["values"][index]) for index in plan["inputs"]],
        "outputs": [_argument(plan["values"][index]) for index in plan["outputs"]],
        "cpu_operators": dict(Counter(f"{each['name']}.{each['overload']}" for each in operators)),
        "host_bytes": sum(plan["non_const_buffer_sizes"]),
        "delegates": [_delegate(file, each) for each in plan["delegates"]],
    }


def _argument(value: Result) -> str:
    if value["val_type"] != "Tensor":
        return str(value["val_type"].lower())
    tensor = value["val"]
    bounded, dim_order = tensor["shape_dynamism"] != "STATIC", tensor["dim_order"]
    order = "" if dim_order == sorted(dim_order) else f" in order {dim_order}"
    return f"{dtype_of(tensor)}{' up to ' if bounded else ''}{tensor['sizes']}{order}"


def _delegate(file: ProgramFile, delegate: Result) -> Result:
    blob = file.delegate_data(delegate)
    if delegate["id"] != BACKEND_ID:
        return {"backend": delegate["id"], "bytes": len(blob)}
    plan = decode(blob, _LAST_FIELDS)
    specs = {spec["key"]: bytes(spec["value"]).decode() for spec in delegate["compile_specs"]}
    tag = specs.get(EXTERNAL_WEIGHTS)
    states = plan.get("states", [])
    weights = [*plan["constants"], *(state["initial"] for state in states if "initial" in state)]
    _check_data([kernel["code"] for kernel in plan["kernels"]] + ([] if tag else weights), file)
    steps = [_step(plan, step) for step in plan["steps"]]
    choices = [choice for step in plan["steps"] for choice in step["choices"]]
    storage = (sum(s["kind"] == "StorageBuffer" for s in k["slots"]) for k in plan["kernels"])
    state_bytes = sum(state["size"] for state in states)
    return {
        "backend": BACKEND_ID,
        "bytes": len(blob),
        "format_version": HEADER.unpack_from(blob)[1],
        "dispatches": sum(len(step["kernels"]) for step in steps if step["only_for"] != _ONE_TOKEN),
        "precision": specs.get(PRECISION, "fp32"),
        "gpus": specs[GPUS].split(",") if GPUS in specs else None,
        "fusions": _fusions(steps),
        "weights": _weights(plan),
        "weights_file": f"{tag}.ptd" if tag and weights else None,
        "memory": {
            "weights": sum(constant["size"] for constant in plan["constants"]),
            "activations": sum(plan["arenas"]) - state_bytes,
            "state": state_bytes,
            "kernels": sum(kernel["code"]["size"] for kernel in plan["kernels"]),
        },
        "requires": {"vulkan": "1.1", "storage_buffers": max(storage, default=0), "features": []},
        "optional_features": [
            str(feature.name).lower()
            for feature in Feature
            if any(choice["features"] & feature for choice in choices)
        ],
        "steps": steps,
    }


def _check_data(blobs: list[Result], file: ProgramFile) -> None:
    for blob in blobs:
        data = file.named_data(blob["key"])
        if data is None or zlib.crc32(data) != blob["checksum"]:
            raise ValueError(f"the file is damaged: {blob['key']} is missing or fails its checksum")


def _step(plan: Result, step: Result) -> Result:
    """By its last choice, which any device can take."""
    dispatches = step["choices"][-1]["dispatches"]
    return {
        "node": step["node"],
        "operators": step.get("operators", []),
        "kernels": [plan["kernels"][dispatch["kernel"]]["name"] for dispatch in dispatches],
        "choices": len(step["choices"]),
        "only_for": _calls_that_run(plan, step),
    }


def _calls_that_run(plan: Result, step: Result) -> str | None:
    """A condition is `tokens == 1`, or that compared with 0."""
    if step["only_if"] < 0:
        return None
    condition = plan["expressions"][step["only_if"]]
    is_negated = plan["expressions"][condition["a"]]["opcode"] == "Equal"
    return "several tokens" if is_negated else _ONE_TOKEN


def _fusions(steps: list[Result]) -> list[Result]:
    groups = Counter((tuple(step["kernels"]), tuple(sorted(step["operators"]))) for step in steps)
    return [
        {"steps": count, "kernels": list(kernels), "operators": list(operators)}
        for (kernels, operators), count in groups.most_common()
    ]


def _weights(plan: Result) -> list[Result]:
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    contents = plan.get("contents") or [_UNDESCRIBED] * len(plan["constants"])
    for blob, content in zip(plan["constants"], contents, strict=True):
        amounts = {"tensors": 1, "elements": content["elements"], "bytes": blob["size"]}
        totals[content["role"], content["format"]].update(amounts)
    largest_first = sorted(totals.items(), key=lambda item: -item[1]["bytes"])
    return [{"role": role, "format": held, **total} for (role, held), total in largest_first]
