"""Cuts a convolution or a pool into bands, where one image does not fit a binding.

A band is some rows of one image's result, with the rows of the source that their windows cover.
An image of a single row, as sound is, is cut along that row.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from vkq.backend.codegen.binding import fits
from vkq.backend.ir.sizes import (
    Shape,
    Size,
    clamp,
    maximum,
    minimum,
    product,
    upper_bound,
)
from vkq.backend.ir.terms import loads, map_loads
from vkq.backend.ir.values import Value, spans
from vkq.backend.ir.views import narrow
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.window import Window
from vkq.backend.target.limits import MAX_BINDING_BYTES

_Layer = TypeVar("_Layer", Matmul, Window)

# Of fp32, in one band. The rest of a binding is for the rows that neighbouring bands share.
_BAND_ELEMENTS = MAX_BINDING_BYTES // 4 // 2


def in_bands(
    layer: _Layer, results: tuple[Value, ...]
) -> Iterator[tuple[_Layer, tuple[Value, ...]]]:
    """Layers and their results, which together give the whole. Most need no cut."""
    geometry, source, result = layer.geometry, layer.source, results[0]
    if geometry is None or _one_image_fits(layer, geometry, result):
        yield layer, results
        return
    axis = 1 if geometry.output[0] == source.shape[1] == 1 else 0
    pixels_in_a_row = product(geometry.output[axis + 1 :])
    for image in range(upper_bound(source.shape[0])):
        exists = clamp(source.shape[0] - image, 0, 1)
        for first, count in spans(
            geometry.output[axis], _band_height(layer, geometry, result, axis)
        ):
            band, rows = _band(geometry, narrow(source, 0, image, exists), axis, first, count)
            first_pixel = image * product(geometry.output) + first * pixels_in_a_row
            yield _with_pixels(replace(layer, geometry=band, source=rows), result, first_pixel)


def _one_image_fits(layer: Matmul | Window, geometry: Geometry, result: Value) -> bool:
    image = narrow(layer.source, 0, 0, 1)
    pixels = product(geometry.output)
    written = [narrow(each, 0, 0, pixels) for each in (result, *loads(layer.epilogue))]
    # The source may yet be copied, to pad its pixels.
    return all(map(fits, [image, *written])) and _padded_elements(image) < 2 * _BAND_ELEMENTS


def _padded_elements(image: Value) -> int:
    channels = upper_bound(image.shape[-1])
    return upper_bound(product(image.shape[:-1])) * (channels + -channels % 4)


def _band_height(layer: Matmul | Window, geometry: Geometry, result: Value, axis: int) -> int:
    one_row = narrow(narrow(layer.source, 0, 0, 1), axis + 1, 0, 1)
    read = max(_padded_elements(one_row), upper_bound(one_row.strides[axis + 1]))
    written = upper_bound(product(geometry.output[axis + 1 :]) * result.shape[1])
    return max(_BAND_ELEMENTS // max(read * geometry.stride[axis], written, 1), 1)


def _band(
    geometry: Geometry, image: Value, axis: int, first: int, count: Size
) -> tuple[Geometry, Value]:
    """For the result's rows from `first`. The padding moves, so that each window stays in place."""
    stride, padding = geometry.stride[axis], geometry.padding[axis]
    reach = (geometry.size[axis] - 1) * geometry.dilation[axis]
    if geometry.transposed:
        start = maximum(padding + (first - reach), 0) // stride
        end = (padding + first + count) // stride + 1
        own_padding = padding + first - start * stride
    else:
        start = maximum(first * stride - padding, 0)
        end = (count + (first - 1)) * stride + (reach + 1) - padding
        own_padding = padding + start - first * stride
    end = minimum(end, image.shape[axis + 1])

    def along_axis(pair: Shape, size: Size) -> Shape:
        return (size, pair[1]) if axis == 0 else (pair[0], size)

    output, paddings = along_axis(geometry.output, count), along_axis(geometry.padding, own_padding)
    rows = narrow(image, axis + 1, start, maximum(end - start, 0))
    return replace(geometry, output=output, padding=paddings), rows


def _with_pixels(band: _Layer, result: Value, first: Size) -> tuple[_Layer, tuple[Value]]:
    """The band, with its part of the result and of the epilogue's operand."""
    assert band.geometry is not None
    count = band.source.shape[0] * product(band.geometry.output)
    epilogue = map_loads(band.epilogue, lambda operand: narrow(operand, 0, first, count))
    return replace(band, epilogue=epilogue), (narrow(result, 0, first, count),)
