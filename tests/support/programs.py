"""Exports and runs models the way a user does."""

import operator
import os
import subprocess
from functools import partial

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch.utils._pytree import tree_leaves

import vkq
from support.kernels import Const
from support.reference import assert_same, reference
from vkq import VkqPartitioner, last_error
from vkq._export import lowering
from vkq.backend.frontend.registry import operator_name
from vkq.backend.serialization.container import decode


class Function(torch.nn.Module):
    """A function as a module. Keyword tensors become buffers and reach it as keywords."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, *args):
        return self.function(*args, **dict(self.named_buffers()))


class Each(torch.nn.Module):
    """Calls several modules on the same arguments."""

    def __init__(self, *parts):
        super().__init__()
        self.parts = torch.nn.ModuleList(parts)

    def forward(self, *args):
        return [part(*args) for part in self.parts]


def export(model, args, dynamic=None, **buffers):
    if isinstance(model, torch.export.ExportedProgram):
        return model
    if not isinstance(model, torch.nn.Module):
        model, dynamic = Function(model, **buffers), dynamic and (tuple(dynamic),)
    return torch.export.export(model, tuple(args), dynamic_shapes=dynamic)


def cpu_operators(edge, method="forward"):
    nodes = edge.exported_program(method).graph.nodes
    calls = [
        n.target for n in nodes if n.op == "call_function" and n.target is not operator.getitem
    ]
    return [name for name in map(operator_name, calls) if name != "executorch_call_delegate"]


def delegates(edge, method="forward"):
    modules = edge.exported_program(method).graph_module.modules()
    return [module for module in modules if hasattr(module, "backend_id")]


def plans(edge, method="forward"):
    return [
        decode(d.processed_bytes) for d in delegates(edge, method) if d.backend_id == "VkqBackend"
    ]


def kernels(edge):
    """The kernel of each dispatch that a device with no optional feature may run."""
    return [
        plan["kernels"][dispatch["kernel"]]["name"]
        for plan in plans(edge)
        for step in plan["steps"]
        for dispatch in step["choices"][-1]["dispatches"]
    ]


def weight_bytes(edge):
    return sum(blob["size"] for plan in plans(edge) for blob in plan["constants"])


def lower(model, args=(), dynamic=None, *, on_cpu=(), config=None, **buffers):
    """Asserts that exactly the operators in `on_cpu` were left undelegated."""
    partitioner = VkqPartitioner()
    edge = to_edge_transform_and_lower(
        export(model, args, dynamic, **buffers), partitioner=[partitioner], compile_config=config
    )
    assert sorted(cpu_operators(edge)) == sorted(on_cpu), partitioner.refusals
    return edge


def lower_folded(model, args=(), dynamic=None):
    """As vkq.export does, which is much faster. Asserts that one delegate has every node."""
    edge = lowering.lower(export(model, args, dynamic), VkqPartitioner())
    assert (len(delegates(edge)), cpu_operators(edge)) == (1, [])
    return edge


def assert_each_node_agrees(program, *args, **kwargs):
    """Errors do not add up in verify, so even quantized activations get a tight tolerance."""
    found = vkq.verify(program, args, kwargs)
    assert found, found
    assert not found.refusals


def load(pte, method="forward"):
    return load_methods(pte, method)[0]


def load_methods(pte, *methods):
    """Returns a function for each, all from one load of the program."""
    data = pte if isinstance(pte, bytes) else pte.to_executorch().buffer
    program = Runtime.get().load_program(data)

    def run(loaded, *args, _keep=program):
        try:
            return loaded.execute(list(args))
        except RuntimeError as error:
            raise RuntimeError(last_error()) from error

    return [partial(run, program.load_method(each)) for each in methods]


def run_export(model, *args):
    """Through vkq.export, and asserts that every node was delegated."""
    pte = vkq.export(model, args)
    assert not pte.executorch_program.execution_plan[0].operators
    return load(pte.buffer)(*args)


class Cases(torch.nn.Module):
    """Many operator calls in one program, since export is slow."""

    def __init__(self):
        super().__init__()
        self.inputs, self.calls, self.expected = [], [], []

    def add(self, operator, *args, expected=None, **kwargs):
        if expected is None:
            plain = [a.tensor if isinstance(a, Const) else a for a in args]
            expected = reference(operator, *plain, **kwargs)
        self.calls.append((operator, [self._getter(argument) for argument in args], kwargs))
        self.expected.append(expected)

    def _getter(self, argument):
        if isinstance(argument, Const):
            name = f"constant{len(self._buffers)}"
            self.register_buffer(name, argument.tensor)
            return lambda inputs: getattr(self, name)
        if isinstance(argument, torch.Tensor):
            index = len(self.inputs)
            self.inputs.append(argument.clone())
            return lambda inputs: inputs[index]
        return lambda inputs: argument

    def forward(self, *inputs):
        return [
            op(*(get(inputs) for get in getters), **kwargs) for op, getters, kwargs in self.calls
        ]

    def check(self, compare=assert_same, config=None):
        edge = lower(self, self.inputs, config=config)
        traced = [n.meta["val"].dtype for n in edge.exported_program().graph.output_node().args[0]]
        results = load(edge)(*self.inputs)
        assert [result.dtype for result in results] == traced
        remaining = iter(results)
        for i, expected in enumerate(self.expected):
            actual = [next(remaining) for _ in tree_leaves(expected)]
            compare(actual, expected, f"case {i}, {self.calls[i][0]}")


def run_command(*command, **variables):
    """A child logs validation messages to its output, since it would truncate our log."""
    env = {**os.environ, "VK_KHRONOS_VALIDATION_LOG_FILENAME": "stdout", **variables}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert "Validation" not in done.stdout
    return done
