"""Dispatches kernels with no export and no ExecuTorch, between guard bytes."""

from dataclasses import dataclass, replace

import torch

from support.guards import guarded_run
from support.reference import assert_same, reference
from vkq.backend.compiler import compile_graph
from vkq.backend.frontend.importer import bind_arguments
from vkq.backend.frontend.registry import all_lowerings, operator_name
from vkq.backend.ir.formats import format_of
from vkq.backend.ir.graph import Graph, Port
from vkq.backend.ir.values import Value, constant
from vkq.backend.operations.layouts import materialize
from vkq.backend.target.features import Feature
from vkq.backend.target.settings import Settings


@dataclass
class Const:
    """Marks an argument as a constant of the plan."""

    tensor: torch.Tensor


def dim_order(tensor):
    return sorted(range(tensor.dim()), key=lambda d: -tensor.stride(d))


def _overload(operator):
    return getattr(operator, "default", operator)


class Batch:
    """Many operator calls in one plan, each checked against the reference."""

    features = ~Feature.NONE  # a choice that needs any other is left out

    def __init__(self, precision="fp32"):
        self._settings = Settings.parse(precision, None)
        self.graph = Graph()
        self.plan = None  # once it is compiled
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
        return self.graph.input(name, argument.shape, argument.dtype, dim_order(argument))

    def add(self, operator, *args, expected=None, **kwargs):
        if expected is None:
            plain = [a.tensor if isinstance(a, Const) else a for a in args]
            expected = reference(operator, *plain, **kwargs)
        shapes = [list(a.shape) if isinstance(a, torch.Tensor) else a for a in args]
        self.expect(self.lower(operator, *args, **kwargs), expected, f"{operator}{shapes}"[:300])

    def lower(self, operator, *args, **kwargs):
        overload = _overload(operator)
        arguments = self.value(bind_arguments(overload, args, kwargs))
        return all_lowerings()[operator_name(overload)](self.graph, *arguments)

    def expect(self, results, expected, label=""):
        results = results if isinstance(results, tuple) else (results,)
        self._results.append([self._stored(result) for result in results])
        self._expected.append((expected, label))

    def _stored(self, result):
        ready = result.format == format_of(result.dtype) and result.storage.data is None
        return result if ready and result.dim_order is not None else materialize(self.graph, result)

    def results(self):
        return [result for results in self._results for result in results]

    def compile(self):
        self.graph.outputs = [Port("result", each, each.dim_order) for each in self.results()]
        self.graph.outputs += self.graph.inputs  # so that no result is written in their place
        self.plan = compile_graph(self.graph, self._settings)
        self.plan.steps = [
            replace(step, choices=[c for c in step.choices if c.guard.features in self.features])
            for step in self.plan.steps
        ]
        return self.plan

    def check(self, compare=assert_same):
        flat = iter(guarded_run(self.plan or self.compile(), self._inputs, self.results()))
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
