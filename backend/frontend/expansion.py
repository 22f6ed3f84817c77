"""Traces a node's decomposition into nodes of its own, which the importer then lowers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from executorch.exir.tracer import _default_decomposition_table
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode, disable_fake_tensor_cache
from torch.export._trace import _ignore_backend_decomps
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import _ShapeEnvGuardError
from torch.fx.node import map_arg
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from vkq.backend.frontend.complex_numbers import Complex
from vkq.backend.frontend.registry import Decomposition, copying_form
from vkq.backend.ir.refusal import Unsupported


@dataclass(frozen=True)
class Expansion:
    module: GraphModule  # it takes the leaves of the node's input nodes, and returns leaves
    structure: TreeSpec  # of the result


class _Declined(Exception):
    pass


def expand(node: Node, decomposition: Decomposition, arguments: Any) -> Expansion | None:
    """None if the decomposition declines. `arguments` are the node's, in its schema's order."""
    sources = node.all_input_nodes
    traced = [each.meta["val"] for each in sources]
    mode = detect_fake_mode(tree_leaves([traced, node.meta["val"]]))
    assert mode is not None
    structures: list[TreeSpec] = []

    def on_leaves(*leaves: Any) -> list[Any]:
        given = dict(zip(sources, tree_unflatten(leaves, input_structure), strict=True))
        result = decomposition(*map_arg(arguments, given.__getitem__))
        if result is NotImplemented:
            raise _Declined
        results, structure = tree_flatten(result)
        structures.append(structure)
        return results

    with mode, torch.no_grad(), _for_all_sizes(mode):
        examples, input_structure = tree_flatten([_example(each) for each in traced])
        try:
            module = make_fx(on_leaves, _table())(*examples)
        except _Declined:
            return None
    module.graph.eliminate_dead_code()
    for inner in module.graph.nodes:
        inner.target = copying_form(inner.target)
    return Expansion(module, structures[0])


@cache
def _table() -> dict[Any, Any]:
    return dict(_default_decomposition_table().items())


def _example(traced: Any) -> Any:
    if not isinstance(traced, torch.Tensor):
        return traced
    if traced.is_complex():
        return Complex(torch.empty(traced.shape), torch.empty(traced.shape))
    dtype = torch.float32 if traced.is_floating_point() else traced.dtype
    return torch.empty(traced.shape, dtype=dtype)


@contextmanager
def _for_all_sizes(mode: FakeTensorMode) -> Iterator[None]:
    """A branch on a dynamic size would give nodes that are right only for the example's."""
    if mode.shape_env is None:
        yield
        return
    try:
        # PyTorch's cache of shapes and its choice of a CPU library branch too, to no effect here.
        with (
            disable_fake_tensor_cache(mode),
            _ignore_backend_decomps(),
            mode.shape_env.error_on_new_guards(),
        ):
            yield
    except _ShapeEnvGuardError as error:
        raise Unsupported("it needs static sizes here") from error
