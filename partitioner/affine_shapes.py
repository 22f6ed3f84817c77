"""Makes torchao's affine operators quick to trace again, in programs that vkq lowers.

They are composites of a dozen operators, which each of ExecuTorch's passes runs on fake tensors to
learn a shape: over half of a transformer's lowering. Stand-ins would hide them from the other
partitioners. So their kernels are wrapped while a program is lowered, and remember shapes. Every
other call, such as on real tensors or on another program's fake ones, reaches torchao's own.
"""

import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
import torchao.quantization.quant_primitives  # noqa: F401 (defines the operators)
from torch._guards import detect_fake_mode
from torch._inductor.decomposition import decompositions
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from vkq.partitioner.remembered_shapes import with_remembered_shapes

_OPERATORS = ("choose_qparams_affine", "quantize_affine", "dequantize_affine")
_lowered_modes: WeakSet[FakeTensorMode] = WeakSet()


class AffineShapes:
    """Wraps torchao's kernels until it is released, or until nothing refers to it."""

    def __init__(self) -> None:
        self._wrappers: torch.library.Library | None = None

    def remember_for(self, program: ExportedProgram) -> None:
        placeholders = program.graph.find_nodes(op="placeholder")
        if mode := detect_fake_mode([node.meta.get("val") for node in placeholders]):
            _lowered_modes.add(mode)
            self._wrappers = self._wrappers or _wrap_kernels()

    def release(self) -> None:
        self._wrappers = None  # PyTorch takes a library's kernels back with the library


def _wrap_kernels() -> torch.library.Library:
    library = torch.library.Library("torchao", "IMPL")
    for name in _OPERATORS:
        kernel = _remembering(decompositions[getattr(torch.ops.torchao, name).default])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl(name, kernel, "CompositeImplicitAutograd", allow_override=True)
    return library


def _remembering(composite: Callable[..., Any]) -> Callable[..., Any]:
    remembering = with_remembered_shapes(composite)

    def kernel(x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        mode = x.fake_mode if isinstance(x, FakeTensor) else None
        # A proxy mode records a graph, which must get the composite's operators.
        if mode is None or mode not in _lowered_modes or get_proxy_mode() is not None:
            return composite(x, *args, **kwargs)
        with mode:
            return remembering(x, *args, **kwargs)

    return kernel
