"""Many loads and calls, and an exit with methods alive, each in a process of its own."""

import sys

import pytest
import torch
from torch.export import Dim

from support.programs import lower, run_command

SCRIPT = """
import sys, psutil, torch, vkq
from executorch.runtime import Runtime

def load():
    program = Runtime.get().load_program(sys.argv[1])
    return program, program.load_method("forward")

def call(loaded, step):
    x = torch.full([1 + step // 2 % 7, 1024], float(step))
    assert torch.equal(loaded[1].execute([x])[0], x + 1)

def growth(action, count):
    for step in range(count // 5):
        action(step)
    before = psutil.Process().memory_info().rss
    for step in range(count):
        action(step)
    return psutil.Process().memory_info().rss - before

alive, in_a_cycle = load(), [load()]
in_a_cycle.append(in_a_cycle)
print(growth(lambda step: call(load(), step), 1000), growth(lambda step: call(alive, step), 10000))
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    sizes = [{0: Dim("rows", max=64)}]
    edge = lower(lambda x, one: x + one, [torch.zeros(4, 1024)], sizes, one=torch.ones(1024))
    path = tmp_path_factory.mktemp("endurance") / "model.pte"
    path.write_bytes(edge.to_executorch().buffer)
    return path


def test_memory_stays_flat_and_the_exit_is_clean(program):
    # The validation layer keeps records of its own.
    done = run_command(sys.executable, "-c", SCRIPT, program, VK_INSTANCE_LAYERS="")
    assert done.returncode == 0, done.stderr
    over_loads, over_calls = map(int, done.stdout.split())
    assert over_loads < 1_000_000
    assert over_calls < 500_000
