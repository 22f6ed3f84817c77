"""A pytest plugin that runs ExecuTorch's backend operator suite through vkq: ./dev suite."""

import gc
import random
from collections import Counter, defaultdict
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest
import torch
from executorch.backends.test.harness import Tester
from executorch.backends.test.harness.stages import Quantize, StageType, ToEdgeTransformAndLower
from executorch.backends.test.suite import flow
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)

from vkq import VkqPartitioner

_STAGES = Tester.default_stage_classes() | {
    StageType.TO_EDGE_TRANSFORM_AND_LOWER: partial(ToEdgeTransformAndLower, VkqPartitioner)
}


def _static_int8() -> Any:
    quantizer = XNNPACKQuantizer()
    # No case has a batch norm, and building those patterns would take most of the suite's time.
    quantizer.SUPPORTED_PATTERNS = [p for p in quantizer.SUPPORTED_PATTERNS if "_bn" not in p.name]
    return Quantize(quantizer, get_symmetric_quantization_config(is_per_channel=True))


def _flows() -> dict[str, Any]:
    tester = partial(Tester, stage_classes=_STAGES)
    return {
        "float": flow.TestFlow("float", "vkq", tester),
        "int8": flow.TestFlow("int8", "vkq", tester, True, _static_int8),
    }


# The suite has no way to register a flow. Its conftest reads this function after plugins load.
flow.all_flows = _flows
torch.set_num_threads(1)
gc.set_threshold(50_000)  # export makes many small objects


def _outcome(case: Any) -> str:
    if case.result.name == "SUCCESS":
        return "passed, partly delegated" if case.undelegated_op_counts else "passed, all delegated"
    names = {"SUCCESS_UNDELEGATED": "passed, left on the CPU", "SKIPPED": "skipped by the suite"}
    return names.get(case.result.name, "FAILED")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, None, None]:
    random.seed(item.name)
    torch.manual_seed(random.getrandbits(32))
    try:
        yield
    finally:
        for case in vars(item.funcargs["test_runner"])["_results"]:
            nodes = [dict(case.delegated_op_counts or {}), dict(case.undelegated_op_counts or {})]
            item.user_properties.append(("case", [case.flow, _outcome(case), *nodes]))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    flows = defaultdict(list)
    for reports in terminalreporter.stats.values():
        for report in (each for each in reports if getattr(each, "when", "") == "call"):
            for _, (name, *case) in report.user_properties:
                flows[name].append(case)
    for name, cases in sorted(flows.items()):
        terminalreporter.section(f"{name}: {len(cases)} cases")
        for outcome, count in sorted(Counter(case[0] for case in cases).items()):
            terminalreporter.line(f"{count:6} {outcome}")
        delegated, left = (sum((Counter(c[i]) for c in cases), Counter[str]()) for i in (1, 2))
        total = delegated.total() + left.total()
        terminalreporter.line(f"{delegated.total():6} of {total} nodes delegated")
        terminalreporter.line("on the CPU: " + ", ".join(f"{o} {n}" for o, n in left.most_common()))
