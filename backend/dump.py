"""VKQ_DUMP=FOLDER: a delegate's graph after each pass, and its plan, as text files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Choice, Plan
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.printer import Printer, graph_text
from vkq.backend.target.features import DeviceClass, Feature


class Dump:
    """Fills a new folder, such as delegate-0/, with 00-import.txt, 01-fuse_rms_norms.txt, ..."""

    def __init__(self, parent: Path) -> None:
        folders = (parent / f"delegate-{i}" for i in count())
        self._folder = next(folder for folder in folders if not folder.exists())
        self._folder.mkdir(parents=True)
        self._numbers = count()

    @staticmethod
    def if_asked_for() -> Dump | None:
        folder = os.environ.get("VKQ_DUMP")
        return Dump(Path(folder)) if folder else None

    def write_graph(self, graph: Graph, stage: str) -> None:
        self._write(stage, graph_text(graph))

    def write_plan(self, graph: Graph, plan: Plan) -> None:
        self._write("plan", "".join(f"{line}\n" for line in _plan_lines(Printer(graph), plan)))

    def _write(self, stage: str, text: str) -> None:
        (self._folder / f"{next(self._numbers):02}-{stage}.txt").write_text(text, encoding="utf-8")


def _plan_lines(printer: Printer, plan: Plan) -> Iterator[str]:
    for number, step in enumerate(plan.steps):
        only_if = "" if step.only_if == 1 else f", only if {printer.text(step.only_if)}"
        yield f"step {number}{only_if}  # {step.origin.name}"
        for choice in step.choices:
            yield f"  {_conditions(printer, choice)}:  # {choice.family}"
            yield from (f"    {_dispatch(printer, each)}" for each in choice.dispatches)


def _conditions(printer: Printer, choice: Choice) -> str:
    guard, conditions = choice.guard, []
    if choice.device_classes:
        conditions.append("|".join(c.name for c in DeviceClass if c in choice.device_classes))
    if guard.vendor:
        conditions.append(f"vendor {guard.vendor:#x}")
    if guard.features != Feature.NONE:
        conditions.append(printer.text(guard.features))
    if shape := guard.matrix:
        conditions.append(f"{shape.m}x{shape.n}x{shape.k} {shape.operands.name}")
    if guard.subgroup_size:
        conditions.append(f"subgroups of {guard.subgroup_size}")
    if guard.condition != 1:
        conditions.append(printer.text(guard.condition))
    return f"if {' and '.join(conditions)}" if conditions else "always"


def _dispatch(printer: Printer, dispatch: Dispatch) -> str:
    """With the specialization constants that are not 0."""
    constants = {
        name: dispatch.specialization[i] for name, i in dispatch.kernel.constant_ids.items()
    }
    given = ", ".join(f"{name}={value}" for name, value in constants.items() if value)
    return f"{dispatch.kernel.name}({given}), groups={printer.text(dispatch.groups)}"
