"""Tries ExecuTorch's CPU kernel for one node, on made-up data and beside eager.

Its kernels lack many dtypes and forms, which shows only when a call fails. They run in `vkq-run`,
since some end the process.
"""

import math
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map

from vkq._format.installed import runner_path
from vkq.backend.frontend.boundary import dim_order_of
from vkq.backend.frontend.registry import name_of

_MOST_ELEMENTS = 1 << 24
_SECONDS = 10  # a kernel that is still working by then has accepted the call
_WRONG = 0.05  # a relative error that no rounding explains
_INDEX_DTYPES = (torch.int32, torch.int64)

_faults: dict[str, str | None] = {}


def fault_on_the_cpu(node: Node) -> str | None:
    """Returns what is wrong, such as "on complex64, where it fails". None if nothing shows."""
    if not hasattr(node.target, "_schema"):  # it mutates, inside a wrapper that cannot run alone
        return None
    call = _Call(node)
    if any(_example_size(each.meta["val"]) > _MOST_ELEMENTS for each in call.sources):
        return _known_fault(node)
    kind = repr([node.target, map_arg((node.args, node.kwargs), _kind_of)])
    if kind not in _faults:
        with torch.random.fork_rng([]), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(0)
            _faults[kind] = _trial_on_usual_data(call) or _trial_on_signed_integers(call)
    return _faults[kind] or _known_fault(node)


def _known_fault(node: Node) -> str | None:
    """What a trial cannot show, since it has static sizes."""
    if name_of(node).startswith("aten._upsample_bilinear2d_aa") and any(
        isinstance(size, torch.SymInt) for size in node.meta["val"].shape[2:]
    ):
        return "with a result of dynamic size, where its own fails"
    return None


def _kind_of(node: Node) -> Any:
    """What a kernel may refuse. Sizes are left out, so that a model's layers share one trial."""
    return tree_map(
        lambda t: (t.dtype, dim_order_of(t)) if isinstance(t, Tensor) else type(t),
        node.meta.get("val"),
    )


class _Call(torch.nn.Module):
    """The node as a function of its tensors. Its dynamic sizes are the example's."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.node = node
        target: Any = node.target
        self.operator: Any = target._op if isinstance(target, EdgeOpOverload) else target
        self.sources = [n for n in node.all_input_nodes if isinstance(n.meta.get("val"), Tensor)]

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        given = dict(zip(self.sources, tensors, strict=True))

        def argument(source: Node) -> Any:
            return given[source] if source in given else _example_of(source.meta["val"])

        args, kwargs = map_arg((self.node.args, self.node.kwargs), argument)
        return tree_leaves(self.operator(*args, **kwargs))


def _trial_on_usual_data(call: _Call) -> str | None:
    # Zero is a valid index anywhere, and one a valid divisor.
    attempts = (
        [_made_up(each.meta["val"], integer) for each in call.sources] for integer in (1, 0)
    )
    return _trial(call, attempts, _differs)


def _trial_on_signed_integers(call: _Call) -> str | None:
    """Elementwise arithmetic on integers must be exact, whatever their signs."""
    traced = [each.meta["val"] for each in call.sources]
    is_elementwise = torch.Tag.pointwise in call.operator.tags
    if not is_elementwise or not traced or any(t.dtype not in _INDEX_DTYPES for t in traced):
        return None
    inputs = [_made_up(each, 1) for each in traced]
    # Later operands stay positive, since they may be divisors, exponents or shifts.
    inputs[0].random_(-9, 0)
    for later in inputs[1:]:
        later.random_(2, 6)
    return _trial(call, [inputs], _differs_at_all)


def _trial(
    call: _Call, attempts: Iterable[list[Tensor]], differs: Callable[[bytes, Tensor], bool]
) -> str | None:
    """Runs the kernel on the first of these inputs that eager accepts."""
    for inputs in attempts:
        try:
            expected, pte = call(*inputs), _alone_in_a_program(call, inputs)
        except Exception:  # eager rejects the data, so nothing can be learnt from it
            continue
        verdict = _run(pte, inputs, expected, differs, is_random=_is_random(call.operator))
        return verdict and _described(verdict, inputs or expected)
    return None


def _described(verdict: str, tensors: Sequence[Tensor]) -> str:
    dtypes = dict.fromkeys(str(each.dtype).removeprefix("torch.") for each in tensors)
    return f"in this form on {' and '.join(dtypes)}, where its own {verdict}"


def _example_size(traced: Tensor) -> int:
    return math.prod(_example_of(size) for size in traced.shape)


def _example_of(number: Any) -> Any:
    if isinstance(number, torch.SymInt):
        return optimization_hint(number, fallback=2)
    return 0.5 if isinstance(number, torch.SymFloat) else number


def _made_up(traced: Tensor, integer: int) -> Tensor:
    shape = [_example_of(size) for size in traced.shape]
    tensor = torch.empty_permuted(shape, dim_order_of(traced), dtype=traced.dtype)
    if traced.is_complex() or traced.is_floating_point():
        wide = torch.complex64 if traced.is_complex() else torch.float32
        return tensor.copy_(0.1 + 0.8 * torch.rand(shape, dtype=wide))  # in most functions' domains
    if traced.dtype in (torch.uint8, torch.int8):
        return tensor.random_(1, 100)
    return tensor.fill_(integer)


def _alone_in_a_program(call: _Call, inputs: Sequence[Tensor]) -> bytes:
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=[call.operator])
    edge = to_edge(torch.export.export(call, tuple(inputs)), compile_config=config)
    return bytes(edge.to_executorch().buffer)


def _is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in operator.tags or "empty" in operator.name()


def _run(
    pte: bytes,
    inputs: Sequence[Tensor],
    expected: Sequence[Tensor],
    differs: Callable[[bytes, Tensor], bool],
    is_random: bool,
) -> str | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node.pte").write_bytes(pte)
        command = [runner_path(), "node.pte"]
        for i, tensor in enumerate(inputs):
            (folder / f"in{i}").write_bytes(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
            command += ["--input", f"in{i}"]
        command += [f"--output=out{i}" for i in range(len(expected))]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            return None
        if done.returncode < 0 or b"cannot run the method" in done.stderr:
            return "fails"
        if done.returncode != 0 or is_random:
            return None  # vkq-run may have been built with fewer kernels than an application
        results = [(folder / f"out{i}").read_bytes() for i in range(len(expected))]
    return "is wrong" if any(map(differs, results, expected)) else None


def _differs_at_all(raw: bytes, expected: Tensor) -> bool:
    if expected.is_floating_point():
        return _differs(raw, expected)
    return raw != expected.numpy().tobytes()


def _differs(raw: bytes, expected: Tensor) -> bool:
    """Indices may differ at a tie, so they are not compared, and a rounded byte may by one."""
    if len(raw) != expected.nbytes or not raw or expected.dtype in _INDEX_DTYPES:
        return False
    actual = torch.frombuffer(bytearray(raw), dtype=expected.dtype).to(torch.complex64)
    wanted = expected.flatten().to(torch.complex64)
    errors, wanted = (actual - wanted)[wanted.isfinite()].abs(), wanted[wanted.isfinite()]
    if expected.is_complex() or expected.is_floating_point():
        return not bool(errors.norm() <= _WRONG * wanted.norm() + 1e-3)
    return bool((errors > 1).float().mean() > _WRONG)
