"""Writes the programs, their inputs and eager's answers, and the list of checks."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import vkq
from tools.bundle.cases import Case, all_cases

_VARIANTS = {
    "plain": "--option tuning=baseline --option staging=1",  # staged, as on a discrete GPU
    "default": "",
    # The tuner holds every choice that the device can run to the plain one's answer.
    "every-choice": "--tune",
}


@torch.no_grad()
def write_checks(folder: Path, pattern: str = "") -> None:
    (folder / "cases").mkdir(parents=True)
    cases = [case for case in all_cases() if re.search(pattern, case.name)]
    lines = [line for case in cases for line in _write_case(folder, case)]
    (folder / "checks.txt").write_text("".join(f"{line}\n" for line in lines))


def _write_case(folder: Path, case: Case) -> Iterator[str]:
    def save(name: str, tensor: torch.Tensor) -> str:
        path = f"cases/{case.name}_{name}.npy"
        np.save(folder / path, tensor.contiguous().numpy())
        return path

    pte = vkq.export(case.model, case.calls[0], case.dynamic_shapes, precision=case.precision)
    program = pte.executorch_program
    if left := [operator.name for operator in program.execution_plan[0].operators]:
        raise RuntimeError(f"{case.name} leaves {left} on the CPU")
    (folder / "cases" / f"{case.name}.pte").write_bytes(pte.buffer)
    for index, inputs in enumerate(case.calls):
        answers = tree_leaves(case.model(*inputs))
        largest = min(float(each.abs().max()) for each in answers)
        words = [f"cases/{case.name}.pte --atol {case.tolerance * largest:.3g}"]
        words += [f"--rtol {case.tolerance}"] * (len(answers) > 1)
        words += [f"--input {save(f'{index}_in{i}', each)}" for i, each in enumerate(inputs)]
        words += [f"--expect {save(f'{index}_out{i}', each)}" for i, each in enumerate(answers)]
        name = f"{case.name}/{'x'.join(map(str, inputs[0].shape))}"
        for variant, options in _VARIANTS.items():
            yield " ".join([f"{name}/{variant}", *words, options])
