"""Linear layers, matrix products and convolutions."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.values import Value
from vkq.backend.operations.epilogue import WithColumnAffine
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.qparams import QParam
from vkq.backend.weights.matrix import Matrix

MAX_SEGMENTS = 4  # results of one product


@dataclass(frozen=True)
class Matmul(WithColumnAffine):
    """[batch, M, K] times the transpose of [batch or 1, N, K], which gives [batch * M, N].

    With a geometry, [images, height, width, channels] is convolved with a weight in PyTorch's
    layout, and M counts the output pixels. Several results are segments of N, side by side.

    In a mixture of experts, M is 1, and the weight is [1, experts * N, K].
    """

    source: Value
    weight: Value | Matrix
    geometry: Geometry | None = None
    groups: int = 1
    # If the source holds codes: their scale and zero point, as numbers or [batch, M] views.
    scaling: tuple[QParam, QParam] | None = None
    expert_rows: Value | None = None  # [batch]: where each batch's expert starts in the weight

    @property
    def epilogue_loads(self) -> int:
        return 0 if self.expert_rows else 1  # the kernel has one binding for either

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        yield from super().shapes_that_agree(*results)
        if self.geometry:
            return
        batch, m, k = self.source.shape
        yield from ((result.shape[:1], (batch * m,)) for result in results)
        for qparam in self.scaling or ():
            if isinstance(qparam, Value):
                yield qparam.shape, (batch, m)
        if isinstance(self.weight, Matrix) and not self.expert_rows:
            n = sum((result.shape[1] for result in results), start=0)
            yield tuple(self.weight.codes.shape), (n, 1, k)


@dataclass(frozen=True)
class IntegerMatmul(Operation):
    """Bytes of [M, K] times the transpose of bytes of [N, K], exactly, in int32."""

    source: Value
    weight: Value
