"""Runs the golden programs by a vkq-run, which may be another system's."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from support.programs import run_command
from support.reference import assert_same
from tools.workspace import ROOT

PROGRAMS = sorted((ROOT / "tests" / "golden").glob("*.pte"))


def assert_first_answer(runner, path, folder, **variables):
    """`runner` is a list of words. Each run starts from the exported state."""
    *named, args, expected = torch.load(path.with_suffix(".pt"))[0]
    flags = [f"--method={name}" for name in named]
    flags += [f"--data={each}" for each in [path.with_suffix(".ptd")] if each.exists()]
    for i, each in enumerate(args):
        np.save(folder / f"in{i}.npy", each.numpy())
        flags.append(f"--input={folder}/in{i}.npy")
    outputs = [folder / f"out{i}.npy" for i in range(len(tree_leaves(expected)))]
    flags += [f"--output={each}" for each in outputs]
    done = run_command(*runner, path, *flags, **variables)
    assert done.returncode == 0, done.stderr
    assert_same([torch.from_numpy(np.load(each)) for each in outputs], tree_leaves(expected))
