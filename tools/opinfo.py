"""Runs PyTorch's own samples of its operators through vkq: ./dev suite opinfo.

An operator's first three float32 samples become one program. That must run whole and give
eager's answer, unless opinfo_outcomes.json records another outcome for the operator.
"""

import gc
import json
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pytest
import torch
from executorch.runtime import Runtime
from torch import Tensor
from torch._export import utils as export_utils
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import vkq
from vkq.partitioner.missing_kernels import MissingKernels

torch.set_num_threads(1)
gc.set_threshold(200_000)  # export makes many small objects
# PyTorch would list its C++ operators again in each decomposition.
export_utils._materialize_cpp_cia_ops = cache(export_utils._materialize_cpp_cia_ops)

_OUTCOMES = json.loads(Path(__file__).with_name("opinfo_outcomes.json").read_text())
_SAMPLES = 3
_LEFT_OUT = (
    *("linalg.", "special.", "masked.", "signal.", "sparse.", "to_sparse"),
    *("_", "torch.ops.", "jiterator"),  # private
    *("empty", "new_empty", "resize_"),  # their results are whatever memory held
)
_NOT_FOR_EXECUTORCH = ("broadcast_shapes", "hash_tensor")  # no tensor, and one of uint64
# PyTorch seeds these, though their samples draw nothing.
_NOT_RANDOM = ("nn.functional.feature_alpha_dropout.without_train",)


def _is_taken(operator: Any) -> bool:
    code = getattr(operator.op, "__code__", None)
    is_seeded = code is not None and "wrapper_set_seed" in code.co_names
    is_random = is_seeded and operator.full_name not in _NOT_RANDOM
    has_floats = torch.float32 in operator.supported_dtypes("cpu")
    return has_floats and not is_random and not operator.name.startswith(_LEFT_OUT)


class _Samples(torch.nn.Module):
    """Takes the samples' tensors. Their other arguments are fixed."""

    def __init__(self, operator: Any) -> None:
        super().__init__()
        torch.manual_seed(0)
        samples = islice(operator.sample_inputs("cpu", torch.float32), _SAMPLES)
        calls = [((each.input, *each.args), each.kwargs) for each in samples]
        self._operator, (self._leaves, self._structure) = operator, tree_flatten(calls, _is_size)

    def inputs(self) -> tuple[Tensor, ...]:
        """New ones each time, since an operator may write to them."""
        tensors = (each for each in self._leaves if isinstance(each, Tensor))
        return tuple(each.clone(memory_format=torch.contiguous_format) for each in tensors)

    def forward(self, *tensors: Tensor) -> list[Any]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(each, Tensor) else each for each in self._leaves]
        calls = tree_unflatten(leaves, self._structure)
        return tree_leaves([self._operator(*args, **kwargs) for args, kwargs in calls])


def _is_size(item: object) -> bool:
    return isinstance(item, torch.Size)


def _outcome_of(model: _Samples) -> str:
    try:
        expected = model(*model.inputs())
        program = torch.export.export(model, model.inputs())
        # It may fail its own assertions, as masked_select does with a mask that broadcasts.
        program.module()(*model.inputs())
    except Exception:
        return "not exported by PyTorch"
    try:
        pte = vkq.export(program)
    except MissingKernels:
        return "refused at export, for want of a CPU kernel"
    except ValueError as error:
        if "training mode" not in str(error):
            raise
        return "refused at export, as a sample is in training mode"
    loaded = Runtime.get().load_program(pte.buffer)
    # A program also returns the inputs that it has changed, before its own results.
    actual = loaded.load_method("forward").execute(model.inputs())[-len(expected) :]
    torch.testing.assert_close(
        actual, expected, rtol=2e-4, atol=1e-4, equal_nan=True, check_dtype=False
    )
    on_cpu = pte.executorch_program.execution_plan[0].operators
    return "run, with nodes on the CPU" if on_cpu else "run whole"


@pytest.mark.parametrize("operator", filter(_is_taken, op_db), ids=lambda each: each.full_name)
def test_operator(operator: Any, record_property: Any) -> None:
    is_hopeless = operator.name in _NOT_FOR_EXECUTORCH
    outcome = "not exported by ExecuTorch" if is_hopeless else _outcome_of(_Samples(operator))
    record_property(operator.full_name, outcome)
    listed = (each for each, names in _OUTCOMES.items() if operator.full_name in names)
    assert outcome == next(listed, "run whole")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    names = defaultdict(list)
    stats = terminalreporter.stats
    for report in [*stats.get("passed", []), *stats.get("failed", [])]:
        for name, outcome in report.user_properties:
            names[outcome].append(name)
    for outcome, operators in sorted(names.items()):
        listed = "" if outcome == "run whole" else f": {', '.join(sorted(operators))}"
        terminalreporter.line(f"{len(operators):4} {outcome}{listed}")
