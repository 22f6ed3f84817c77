"""Convolution, pooling and upsampling. Their results are channels-last."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.formulas import result_like
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Shape, Size, at_most, product, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import permute, select, unsqueeze
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.window import Mode, Window


def _pair(values: Sequence[Size]) -> tuple[int, ...]:
    numbers = [value for value in values if isinstance(value, int)]
    if len(numbers) < len(values):
        raise Unsupported("a window must have a static size, stride, padding and dilation")
    return (*numbers, *numbers)[:2]


def _channels_last(x: Value) -> Value:
    if not x.dtype.is_floating_point:
        raise Unsupported("images must be floating-point, or be dequantized from codes")
    return permute(x if x.rank == 4 else unsqueeze(x, 0), [0, 2, 3, 1])


def _settled(graph: Graph, sizes: Sequence[Size]) -> Shape:
    """An output's height and width."""
    for size in sizes:
        graph.require(at_most(1, size), "the image is smaller than the window")
    traced = graph.traced_shape
    return (
        tuple(sizes)
        if traced is None
        else graph.settle([*traced[: -len(sizes)], *sizes])[-len(sizes) :]
    )


def _image(graph: Graph, operation: Operation, x: Value, size: Shape, channels: Size) -> Value:
    images = product(x.shape[:-3])
    result = graph.compute(operation, result_like((images * product(size), channels), x.dtype))
    result = permute(reshape(graph, result, [images, *size, channels]), [0, 3, 1, 2])
    return result if x.rank == 4 else select(result, 0, 0)


@lowers("aten.convolution")
def convolution(
    graph: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    rank = x.rank - 2
    if rank > 2 or not all(isinstance(size, int) for size in weight.shape):
        raise Unsupported("a convolution needs a static weight")
    settings = [
        _pair(each)[:rank] for each in (weight.shape[2:], stride, padding, dilation, output_padding)
    ]
    size = _settled(
        graph,
        [
            (n - 1) * s + (d * (k - 1) + 1 + extra - 2 * p)
            if transposed
            else (n + (2 * p - d * (k - 1) - 1)) // s + 1
            for n, k, s, p, d, extra in zip(x.shape[2:], *settings, strict=True)
        ],
    )
    if rank == 1:  # an image of one row
        x, weight, size = unsqueeze(x, 2), unsqueeze(weight, 2), (1, *size)
        settings = [
            (neutral, *each) for neutral, each in zip((1, 1, 0, 1, 0), settings, strict=True)
        ]
    geometry = Geometry(size, settings[0], settings[1], settings[2], settings[3], transposed)
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    source = _channels_last(x)
    if groups > 1 and weight.shape[1] == 1 and not transposed:
        operation: Operation = Window(
            source, Mode.DEPTHWISE, geometry, weight, upper_bound(channels) // groups
        )
    else:
        operation = Matmul(source, weight, geometry, groups)
    result = _image(graph, operation, x, size, channels)
    result = (
        binary("add", graph, result, reshape(graph, bias, [channels, 1, 1])) if bias else result
    )
    return result if rank == 2 else select(result, 2, 0)


def _pooled(
    graph: Graph,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> Geometry:
    settings = [_pair(each) for each in (size, stride or size, padding, dilation)]
    output, taps = [], []
    for n, k, s, p, d in zip(x.shape[-2:], *settings, strict=True):
        last = (n + (2 * p - d * (k - 1) - 1 + (s - 1) * ceil_mode)) // s
        # Rounding up never starts a window in the padding at the end.
        output.append(last + 1 - (at_most(n + p, last * s) if ceil_mode else 0))
        # With ceil_mode a window may be far larger than the padded image, as EfficientNet's is.
        taps.append(min(k, (upper_bound(n) + 2 * p - 1) // d + 1))
    return Geometry(_settled(graph, output), tuple(taps), settings[1], settings[2], settings[3])


def _window(graph: Graph, x: Value, window: Window) -> Value:
    return _image(graph, window, x, window.geometry.output, x.shape[-3])


@lowers("aten.max_pool2d_with_indices")
def max_pool(
    graph: Graph,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> tuple[Value, None]:
    geometry = _pooled(graph, x, size, stride, padding, dilation, ceil_mode)
    return _window(graph, x, Window(_channels_last(x), Mode.MAX_POOL, geometry)), None


@lowers("aten.avg_pool2d")
def average_pool(
    graph: Graph,
    x: Value,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    window = Window(
        _channels_last(x),
        Mode.AVERAGE_POOL,
        _pooled(graph, x, size, stride, padding, [1], ceil_mode),
    )
    return _window(graph, x, replace(window, divisor=divisor or 0, counts_padding=counts_padding))


@lowers("aten._adaptive_avg_pool2d")
def adaptive_pool(graph: Graph, x: Value, size: Sequence[Size]) -> Value:
    return _window(graph, x, Window(_channels_last(x), Mode.ADAPTIVE_POOL, Geometry(tuple(size))))


def _upsample(
    mode: Mode,
    graph: Graph,
    x: Value,
    size: Sequence[Size] | None,
    aligned: bool,
    factors: Sequence[float] | None,
) -> Value:
    if mode == Mode.BILINEAR and not x.dtype.is_floating_point:
        raise Unsupported("bytes are rounded after each of two passes")
    zoom = (0.0, 0.0)
    if size is None:
        assert factors is not None
        fractions = [Fraction(factor).limit_denominator(1 << 16) for factor in factors]
        size = [
            int(n * factor) if isinstance(n, int) else n * exact.numerator // exact.denominator
            for n, factor, exact in zip(x.shape[2:], factors, fractions, strict=True)
        ]
        zoom = zoom if aligned else (1 / factors[0], 1 / factors[1])
    window = Window(
        _channels_last(x), mode, Geometry(_settled(graph, size)), zoom=zoom, aligns_corners=aligned
    )
    return _window(graph, x, window)


lowers("aten.upsample_bilinear2d.vec")(partial(_upsample, Mode.BILINEAR))
lowers("aten.upsample_nearest2d.vec")(
    lambda graph, x, size, factors: _upsample(Mode.NEAREST, graph, x, size, False, factors)
)
