"""Dispatches kernels with no export and no ExecuTorch, with guard bytes around what they write."""

from dataclasses import dataclass, replace

import torch

from support.reference import assert_same, reference
from vkq.backend.frontend.importer import bind_arguments
from vkq.backend.frontend.registry import LOWERINGS, operator_name
from vkq.backend.fusion.passes import finish
from vkq.backend.ir.builder import Argument, PlanBuilder
from vkq.backend.ir.formats import format_of
from vkq.backend.ir.sizes import round_up
from vkq.backend.ir.values import Region, Value, constant, empty
from vkq.backend.operations.pointwise import copy
from vkq.backend.standalone import LoadedPlan

GUARD_BYTES = 1024
GUARD = 0xA5


@dataclass
class Const:
    """Marks an argument as a constant of the plan."""

    tensor: torch.Tensor


def dim_order(tensor):
    return sorted(range(tensor.dim()), key=lambda d: -tensor.stride(d))


def guarded_run(plan, inputs, results):
    """Runs the plan with each result between guards that lie inside or next to its binding."""
    plan.outputs = [Argument("result", result) for result in results]
    plan.outputs += plan.inputs  # so that nothing is written in their place, outside the guards
    finish(plan)
    blocks = {
        r.storage: empty([r.storage.capacity + 2 * GUARD_BYTES], torch.uint8) for r in results
    }

    def moved(region):
        if region is None or region.storage not in blocks:
            return region
        block = blocks[region.storage].storage
        return Region(block, region.offset + GUARD_BYTES, region.size + GUARD_BYTES)

    def guard(dispatch):
        return replace(dispatch, regions=tuple(map(moved, dispatch.regions)))

    plan.steps = [
        replace(s, choices=[replace(c, dispatches=[*map(guard, c.dispatches)]) for c in s.choices])
        for s in plan.steps
    ]
    plan.outputs = [Argument("block", block, (0,)) for block in blocks.values()]
    plan.inputs += plan.outputs
    filled = [torch.full(block.shape, GUARD, dtype=torch.uint8) for block in blocks.values()]
    written = dict(zip(blocks, LoadedPlan(plan)(*inputs, *filled), strict=True))
    return [_unpack(result, written[result.storage]) for result in results]


def _unpack(result, block):
    end = GUARD_BYTES + round_up(result.storage.count, 4) * result.format.bits // 8
    assert (block[:GUARD_BYTES] == GUARD).all(), "a kernel wrote before its output"
    assert (block[end:] == GUARD).all(), "a kernel wrote past its output's last quad"
    stored = {torch.float64: torch.float32, torch.int64: torch.int32}.get(
        result.dtype, result.dtype
    )
    elements = block[GUARD_BYTES:end].clone().view(stored)
    return elements.as_strided(result.shape, result.strides, result.offset).to(result.dtype)


def _overload(operator):
    return getattr(operator, "default", operator)


class Batch:
    """Many operator calls in one plan, each checked against the reference."""

    def __init__(self):
        self.plan = PlanBuilder()
        self._inputs, self._results, self._expected = [], [], []

    def value(self, argument):
        if isinstance(argument, Const):
            return constant(argument.tensor, dim_order(argument.tensor))
        if isinstance(argument, Value):
            return argument
        if isinstance(argument, list | tuple):
            return [self.value(each) for each in argument]
        if not isinstance(argument, torch.Tensor):
            return argument
        self._inputs.append(argument)
        name = f"input{len(self._inputs)}"
        return self.plan.input(name, argument.shape, argument.dtype, dim_order(argument))

    def add(self, operator, *args, expected=None, **kwargs):
        if expected is None:
            plain = [a.tensor if isinstance(a, Const) else a for a in args]
            expected = reference(operator, *plain, **kwargs)
        shapes = [list(a.shape) if isinstance(a, torch.Tensor) else a for a in args]
        self.expect(self.lower(operator, *args, **kwargs), expected, f"{operator}{shapes}"[:300])

    def lower(self, operator, *args, **kwargs):
        overload = _overload(operator)
        arguments = self.value(bind_arguments(overload, args, kwargs))
        return LOWERINGS[operator_name(overload)](self.plan, *arguments)

    def expect(self, results, expected, label=""):
        results = results if isinstance(results, tuple) else (results,)
        self._results.append([self._stored(result) for result in results])
        self._expected.append((expected, label))

    def _stored(self, result):
        ready = result.format == format_of(result.dtype) and result.storage.data is None
        return result if ready and result.dim_order is not None else copy(self.plan, result)

    def results(self):
        return [result for results in self._results for result in results]

    def check(self, compare=assert_same):
        flat = iter(guarded_run(self.plan, self._inputs, self.results()))
        for results, (expected, label) in zip(self._results, self._expected, strict=True):
            compare([next(flat) for _ in results], expected, label)


def check(operator, *args, expected=None, **kwargs):
    batch = Batch()
    batch.add(operator, *args, expected=expected, **kwargs)
    batch.check()


def both(batch, operator, *args):
    """A lowered result, with eager's beside it."""
    eager = [
        a.tensor if isinstance(a, Const) else a[1] if isinstance(a, tuple) else a for a in args
    ]
    lowered = [a[0] if isinstance(a, tuple) else a for a in args]
    return batch.lower(operator, *lowered), operator(*eager)


def used_kernels(batch):
    return {d.kernel.name for s in batch.plan.steps for c in s.choices for d in c.dispatches}
