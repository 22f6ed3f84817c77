"""Runs a lowered program in eager, and holds each result of the device to it.

Eager goes on from the device's value after each comparison. Errors then do not add up, and the
first node that differs is the one at fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map

from vkq._ops.packed_rows import unpack_rows
from vkq._verify.comparison import Expectation, difference, margin, relative_error, typical_size
from vkq._verify.probes import Reading, read_device
from vkq._verify.report import Mismatch, WentWrong
from vkq.backend.frontend.partition import Partition, partition_of
from vkq.backend.frontend.registry import is_assertion, is_stepwise, name_of
from vkq.backend.ir.formats import HALF_DTYPES, within_float32
from vkq.backend.target.settings import Precision, Settings

_WIDE_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# Those that round and still give floats.
_STEPWISE = ("round", "floor", "ceil", "trunc", "sign", "fake_quant", "fmod", "remainder", "mode")
_SUMS = ("add", "sub", "sum", "cumsum", "mean", "var", "avg_pool2d", "_adaptive_avg_pool2d")
_CASTS = ("aten._to_copy", "dim_order_ops._to_dim_order_copy")
# How each alternative moves a value before it is rounded. The last differs only by skipped casts.
_DIRECTIONS = (-1, 1, 0)


@dataclass
class Tally:
    tolerance: float
    settings: Settings
    compared: int = 0
    saw_rounding: bool = False
    saw_randomness: bool = False

    @property
    def drift(self) -> float:
        """The relative error that passes after a near-tie. In fp16, many values are one."""
        is_half = self.settings.precision == Precision.FP16
        return (2 if is_half else 100) * self.tolerance


class ProgramWalk(Interpreter):
    def __init__(self, module: GraphModule, tally: Tally) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.tally = tally

    def run_program(self, program: ExportedProgram, given: Sequence[Any]) -> list[Any]:
        tensors, rest = {**program.state_dict, **program.constants}, iter(given)
        inputs = [
            next(rest) if spec.kind == InputKind.USER_INPUT else tensors[spec.target or ""]
            for spec in program.graph_signature.input_specs
        ]
        return list(self.run(*inputs, enable_io_processing=False))

    def run_node(self, n: Node) -> Any:
        name = name_of(n) if n.op == "call_function" else ""
        if name == "executorch_call_delegate":
            delegate, *inputs = self.fetch_args_kwargs_from_env(n)[0]
            return _walk_delegate(partition_of(delegate.original_module), inputs, self.tally)
        if name == "cond":
            holds, if_so, if_not, inputs = self.fetch_args_kwargs_from_env(n)[0]
            return ProgramWalk(if_so if holds else if_not, self.tally).run(*inputs)
        self.tally.saw_rounding |= bool(name) and _rounds(n)
        tags = getattr(getattr(n.target, "_op", n.target), "tags", ())
        self.tally.saw_randomness |= torch.Tag.nondeterministic_seeded in tags
        return super().run_node(n)


def _walk_delegate(partition: Partition, inputs: Sequence[Any], tally: Tally) -> list[Any]:
    readings, outputs = read_device(partition, inputs, tally.settings)
    delivered = dict(zip(partition.outputs, outputs, strict=True))
    walk = _DelegateWalk(partition.module, tally, readings, delivered)
    walk.run(initial_env=partition.placeholders(inputs), enable_io_processing=False)
    return outputs


@dataclass(frozen=True)
class _Hidden:
    """What is known of a result that exists only inside a fused dispatch."""

    alternatives: tuple[Any, ...]
    precision: float


class _DelegateWalk(ProgramWalk):
    def __init__(
        self,
        module: GraphModule,
        tally: Tally,
        readings: dict[Node, Reading],
        outputs: dict[Node, Any],
    ) -> None:
        super().__init__(module, tally)
        self._readings, self._outputs = readings, outputs
        self._hidden: dict[Node, _Hidden] = {}

    def run_node(self, n: Node) -> Any:
        if n.op != "call_function":
            return super().run_node(n)
        if is_assertion(n):
            return None
        hidden = {each: self._hidden[each] for each in n.all_input_nodes if each in self._hidden}
        for finished in self.user_to_last_uses.get(n, ()):
            self._hidden.pop(finished, None)
        traced = tree_leaves(n.meta.get("val"))
        coarse = [2 * torch.finfo(each.dtype).eps for each in traced if _is_float(each)]
        precision = max([self.tally.tolerance, *coarse, *(h.precision for h in hidden.values())])
        self.tally.saw_rounding |= _rounds(n)
        result = _evaluate(n, self.env.__getitem__)
        alternatives = self._alternatives(n, hidden, precision)
        if name_of(n) in _CASTS and _is_float(result) and result.dtype != traced[0].dtype:
            # A fused kernel may skip the rounding, if half-precision arithmetic follows.
            alternatives = alternatives or (result,) * len(_DIRECTIONS)
            result = result.to(traced[0].dtype)
        after_tie = _is_float(result) and any(each.alternatives for each in hidden.values())
        drift = max(self.tally.drift, precision) if after_tie else 0

        if n not in self._readings:
            self._hidden[n] = _Hidden(alternatives, precision)
        readings = [self._readings.pop(n)] if n in self._readings else []
        if isinstance(output := self._outputs.get(n), torch.Tensor):
            readings.append(Reading(output, None))
        for reading in readings:
            if any(name_of(each) == "vkq.pack_rows" for each in (n, *hidden)):
                result = self._compare_packed_rows(n, reading, result, precision)
                continue
            expected = Expectation(result, alternatives, drift, self._floor(n, result))
            result = self._compare(n, reading, expected, precision)
        return result

    def _alternatives(
        self, node: Node, hidden: dict[Node, _Hidden], precision: float
    ) -> tuple[Any, ...]:
        """The result with every near-tie before it moved each way. Empty if there is none."""
        # Only one operand moves, or a comparison's two sides would move together.
        moved = [each for each in hidden if _rounds(node) and _is_float(self.env[each])][:1]

        def evaluate(side: int) -> Any:
            changed = {n: h.alternatives[side] for n, h in hidden.items() if h.alternatives}
            for each in moved:
                value = changed.get(each, self.env[each]).float()
                changed[each] = value + _DIRECTIONS[side] * margin(value, precision)
            return _evaluate(node, lambda each: changed.get(each, self.env[each]))

        has_ties = moved or any(each.alternatives for each in hidden.values())
        return tuple(map(evaluate, range(len(_DIRECTIONS)))) if has_ties else ()

    def _floor(self, node: Node, result: torch.Tensor) -> float:
        """Rounding errors go by the operands' size, and in a sum by their number too."""
        operands = [self.env[each] for each in node.all_input_nodes if _is_float(self.env[each])]
        name = name_of(node).split(".")[:2][-1]
        if name not in _SUMS:
            return 1e-6 * min([1, *map(typical_size, operands[:1])])
        count = max(result.numel(), 1) if name == "sum" else float("inf")
        sizes = (typical_size(each) * max(each.numel() / count / 4, 1) for each in operands)
        return 1e-6 * max(sizes, default=0.0)

    def _compare_packed_rows(
        self, node: Node, reading: Reading, expected: torch.Tensor, tolerance: float
    ) -> torch.Tensor:
        """By their values: the bytes of a scale differ wildly where its last bit does."""
        values = Reading(unpack_rows(reading.tensor), reading.step)
        self._compare(
            node, values, Expectation(unpack_rows(expected), drift=self.tally.drift), tolerance
        )
        return reading.tensor

    def _compare(
        self, node: Node, reading: Reading, expected: Expectation, tolerance: float
    ) -> torch.Tensor:
        actual, step = reading.tensor, reading.step
        self.tally.compared += 1
        fault = difference(actual, expected, tolerance)
        if fault is None:
            kept = torch.float32 if _is_float(actual) else expected.value.dtype
            return torch.empty_like(expected.value, dtype=kept).copy_(actual)
        error = relative_error(actual, expected.value)
        if step is None:
            raise WentWrong(Mismatch.at(node, error, fault))
        # A fused step is named after its main node, which may come before the one that is stored.
        main = next((each for each in self.graph.nodes if each.name == step.origin.name), node)
        kernels = tuple(dict.fromkeys(d.kernel.name for d in step.choices[-1].dispatches))
        fused = tuple(name for name, _ in step.origin.nodes if name != main.name)
        raise WentWrong(Mismatch.at(main, error, fault, kernels, fused))


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _WIDE_FLOATS


def _as_float32(tensor: torch.Tensor) -> torch.Tensor:
    return (within_float32(tensor) if tensor.dtype == torch.float64 else tensor).float()


def _rounds(node: Node) -> bool:
    results = [t for t in tree_leaves(node.meta.get("val")) if isinstance(t, torch.Tensor)]
    reads_floats = any(_is_float(each.meta.get("val")) for each in node.all_input_nodes)
    stepwise = any(word in name_of(node) for word in _STEPWISE)
    gives_integers = not all(_is_float(each) or each.is_complex() for each in results)
    return reads_floats and (stepwise or gives_integers)


def _converts_half(node: Node, source: Node) -> bool:
    """Whether the node casts, promotes or compares a half-precision operand, and so rounds it."""
    given, result = (getattr(each.meta.get("val"), "dtype", None) for each in (source, node))
    if given not in HALF_DTYPES:
        return False
    may_promote = name_of(node).startswith("aten.") and result in (*_WIDE_FLOATS, torch.bool)
    return is_stepwise(node) or (result != given and (may_promote or name_of(node) in _CASTS))


def _stable_sort(x: torch.Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    return x.sort(dim=dim, descending=descending, stable=True)


def _stable_topk(
    x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any, **__: Any
) -> Any:
    ordered = _stable_sort(x, dim, largest)
    return tuple(each.narrow(dim, 0, k) if x.dim() else each for each in ordered)


# PyTorch leaves the order of equal elements open, and the device keeps them as they came.
_STABLE_FORMS = {
    "aten.sort": _stable_sort,
    "aten.sort.stable": _stable_sort,
    "aten.topk": _stable_topk,
}


def _evaluate(node: Node, value_of: Any) -> Any:
    """Eager in fp32, which is what a delegate keeps every wide float in."""

    is_double = getattr(node.meta.get("val"), "dtype", None) == torch.float64

    def widened(argument: Any) -> Any:
        if isinstance(argument, torch.dtype) and argument in _WIDE_FLOATS:
            return torch.float32
        if isinstance(argument, float) and is_double:
            return float(within_float32(torch.tensor(argument, dtype=torch.float64)))
        return _as_float32(argument) if _is_float(argument) else argument

    def narrowed(result: Any, traced: Any) -> Any:
        if isinstance(result, tuple | list) and isinstance(traced, tuple | list):
            return tuple(map(narrowed, result, traced))
        both = isinstance(result, torch.Tensor) and isinstance(traced, torch.Tensor)
        if not both:
            return result
        return _as_float32(result) if _is_float(traced) else result.to(traced.dtype)

    def operand(source: Node) -> Any:
        value = value_of(source)
        return value.to(source.meta["val"].dtype) if _converts_half(node, source) else value

    args, kwargs = map_arg((node.args, node.kwargs), operand)
    operator: Any = _STABLE_FORMS.get(name_of(node), node.target)
    result = operator(*tree_map(widened, args), **tree_map(widened, dict(kwargs)))
    return narrowed(result, node.meta.get("val"))
