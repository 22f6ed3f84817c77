"""Reads what a .pte holds, with no device."""

import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime

from vkq.backend.preprocess import EXTERNAL_WEIGHTS, GPUS, PRECISION, VkqBackend
from vkq.backend.serialization.container import HEADER, decode
from vkq.backend.target.features import Feature
from vkq_cli.output import CommandError, Result

_ONE_TOKEN = "one token"
_UNDESCRIBED = {"role": "constant", "format": "not recorded", "elements": 0}


def read_program(path: Path) -> Any:
    data = path.read_bytes()
    try:
        Runtime.get().load_program(data)  # it verifies, where the reader below trusts
        return deserialize_pte_binary(data)
    except (RuntimeError, ValueError) as error:
        raise CommandError(f"{path}: is not a whole .pte file") from error


def describe_program(path: Path) -> Result:
    file = read_program(path)
    store = file.named_data
    named = {k: store.buffers[e.buffer_index] for k, e in store.pte_data.items()} if store else {}
    methods = [_method(file.program, plan, named) for plan in file.program.execution_plan]
    return {"file": str(path), "bytes": path.stat().st_size, "methods": methods}


def _method(program: Any, plan: Any, named: dict[str, bytes]) -> Result:
    calls = (each.instr_args for chain in plan.chains for each in chain.instructions)
    operators = (plan.operators[c.op_index] for c in calls if isinstance(c, schema.KernelCall))
    return {
        "name": plan.name,
        "inputs": [_argument(plan.values[index].val) for index in plan.inputs],
        "outputs": [_argument(plan.values[index].val) for index in plan.outputs],
        "cpu_operators": dict(Counter(f"{each.name}.{each.overload}" for each in operators)),
        "host_bytes": sum(plan.non_const_buffer_sizes),
        "delegates": [
            _delegate(each, program.backend_delegate_data[each.processed.index].data, named)
            for each in plan.delegates
        ],
    }


def _argument(value: Any) -> str:
    if not isinstance(value, schema.Tensor):
        return type(value).__name__.lower()
    dtype = str(get_scalar_type(value.scalar_type)).removeprefix("torch.")
    bounded = value.shape_dynamism != schema.TensorShapeDynamism.STATIC
    order = "" if value.dim_order == sorted(value.dim_order) else f" in order {value.dim_order}"
    return f"{dtype}{' up to ' if bounded else ''}{list(value.sizes)}{order}"


def _delegate(delegate: Any, blob: bytes, named: dict[str, bytes]) -> Result:
    if delegate.id != VkqBackend.__name__:
        return {"backend": delegate.id, "bytes": len(blob)}
    plan = decode(blob)
    specs = {spec.key: spec.value.decode() for spec in delegate.compile_specs}
    tag = specs.get(EXTERNAL_WEIGHTS)
    states = plan.get("states", [])
    weights = [*plan["constants"], *(state["initial"] for state in states if "initial" in state)]
    _check_data([kernel["code"] for kernel in plan["kernels"]] + ([] if tag else weights), named)
    steps = [_step(plan, step) for step in plan["steps"]]
    choices = [choice for step in plan["steps"] for choice in step["choices"]]
    storage = (sum(s["kind"] == "StorageBuffer" for s in k["slots"]) for k in plan["kernels"])
    state_bytes = sum(state["size"] for state in states)
    return {
        "backend": delegate.id,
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


def _check_data(blobs: list[Result], named: dict[str, bytes]) -> None:
    for blob in blobs:
        if blob["key"] not in named or zlib.crc32(named[blob["key"]]) != blob["checksum"]:
            raise CommandError(
                f"the file is damaged: {blob['key']} is missing or fails its checksum"
            )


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
