"""Makes up inputs on which a .pte does the work that it will do in use."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkq._format import BACKEND_ID
from vkq._format.plan import decode
from vkq._format.program import ProgramFile, calls_of, dtype_of

# Attention does as much work as the cache is full. The file need not say how long that is, so a
# single token is tried at these positions in turn.
_TOKEN_POSITIONS = (511, 63, 0)


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: str
    largest: list[int]
    smallest: list[int]

    @property
    def holds_positions(self) -> bool:
        """Such as cache_position, position_ids or input_pos."""
        return bool({"pos", "position", "positions"} & set(self.name.split("_")))


def typical_calls(path: Path, method: str, folder: Path) -> dict[str, list[list[str]]]:
    """For each kind of call, attempts at its input files. An empty one leaves them to vkq-run."""
    inputs = _inputs(ProgramFile(path), method)
    if inputs is None:
        return {"the largest sizes": [[]]}

    def saved(smallest: bool, position: int) -> list[str]:
        paths = [folder / f"{i}-{smallest}-{position}.npy" for i in range(len(inputs))]
        for each, file in zip(inputs, paths, strict=True):
            np.save(file, _made_up(each, each.smallest if smallest else each.largest, position))
        return list(map(str, paths))

    positions = _TOKEN_POSITIONS if any(each.holds_positions for each in inputs) else (0,)
    if all(each.smallest == each.largest for each in inputs):
        return {"the exported sizes": [*(saved(False, at) for at in positions), []]}
    return {
        "the largest sizes": [saved(False, 0), []],
        "the smallest sizes": [saved(True, at) for at in positions],
    }


def _made_up(declared: _Input, shape: list[int], position: int) -> Any:
    if "float" in declared.dtype:
        return np.random.default_rng(0).standard_normal(shape).astype(declared.dtype)
    if declared.holds_positions and shape:
        return np.broadcast_to(position + np.arange(shape[-1]), shape).astype(declared.dtype)
    return np.full(shape, "mask" in declared.name).astype(declared.dtype)


def _inputs(file: ProgramFile, method: str) -> list[_Input] | None:
    """None unless each is a tensor that NumPy can hold, and that a vkq delegate reads."""
    plan = next((each for each in file.methods if each["name"] == method), None)
    if plan is None:
        return None
    declared = dict(_delegates_inputs(file, plan))
    found = []
    for index in plan["inputs"]:
        if plan["values"][index]["val_type"] != "Tensor" or index not in declared:
            return None
        tensor = plan["values"][index]["val"]
        if dtype_of(tensor) not in np.sctypeDict:
            return None
        name, is_dynamic = declared[index]
        sizes = zip(tensor["sizes"], is_dynamic, strict=True)
        smallest = [1 if dynamic else size for size, dynamic in sizes]
        found.append(_Input(name, dtype_of(tensor), tensor["sizes"], smallest))
    return found


def _delegates_inputs(file: ProgramFile, plan: Any) -> Iterator[tuple[int, tuple[str, list[bool]]]]:
    """By the index of ExecuTorch's value: its name, and which of its dimensions are dynamic."""
    for call in calls_of(plan, "DelegateCall"):
        delegate = plan["delegates"][call["delegate_index"]]
        if delegate["id"] != BACKEND_ID:
            continue
        stored = decode(file.delegate_data(delegate))
        for index, argument in zip(call["args"], stored["inputs"], strict=False):
            if "tensor" in argument:
                sizes = (stored["expressions"][each] for each in argument["tensor"]["shape"])
                yield index, (argument["name"], [each["opcode"] != "Constant" for each in sizes])
