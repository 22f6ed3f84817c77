"""What a .pte's plans say about memory."""

from typing import Any

from executorch.exir._serialize._program import deserialize_pte_binary

from vkq.backend.serialization.container import MAGIC, decode


def stored_plans(pte: bytes) -> list[dict[str, Any]]:
    blobs = (each.data for each in deserialize_pte_binary(pte).program.backend_delegate_data)
    return [decode(blob) for blob in blobs if blob.startswith(MAGIC)]


def code_bytes(pte: bytes) -> int:
    """The plans and their kernels."""
    blobs = deserialize_pte_binary(pte).program.backend_delegate_data
    kernels = (kernel for plan in stored_plans(pte) for kernel in plan["kernels"])
    return sum(len(each.data) for each in blobs) + sum(each["code"]["size"] for each in kernels)


def planned_bytes(pte: bytes) -> int:
    """vkq's arenas and ExecuTorch's own buffers."""
    (method, *_) = deserialize_pte_binary(pte).program.execution_plan
    return int(
        sum(method.non_const_buffer_sizes) + sum(sum(p["arenas"]) for p in stored_plans(pte))
    )


def peak_live_bytes(plan: dict[str, Any]) -> int:
    """Of a plan with static shapes. A tensor lives from its write to its last read."""
    live: set[tuple[int, int, int]] = set()
    peak = 0
    for step in reversed(plan["steps"]):
        for dispatch in reversed(step["choices"][-1]["dispatches"]):
            slots = plan["kernels"][dispatch["kernel"]]["slots"]
            written = set()
            for slot, binding in zip(slots, dispatch["bindings"], strict=True):
                if binding["memory"] == "Arena":
                    offset, size = (
                        plan["expressions"][binding[key]]["a"] for key in ("offset", "size")
                    )
                    live.add(tensor := (binding["index"], offset, size))
                    written |= {tensor} if slot["writes"] else set()
            peak = max(peak, sum(size for _, _, size in live))
            live -= written
    return peak
