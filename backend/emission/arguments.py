"""Arguments for the pieces of GLSL that several kernels include."""

from vkq.backend.codegen.binding import UNUSED, bind, unused_view
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.linker import link
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.ir.formats import FLOAT32, INT32, float_bits
from vkq.backend.ir.operation import Builder
from vkq.backend.ir.sizes import Size, is_multiple
from vkq.backend.ir.terms import Computed, Term, loads
from vkq.backend.ir.values import Value, compact
from vkq.backend.ir.views import has_aligned_rows
from vkq.backend.operations.choose import Rule
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.layouts import in_order
from vkq.backend.operations.qparams import QParam, QParamSource

NO_FORMAT = 0  # tells a kernel that a tensor is absent


def with_offset(name: str, view: Value) -> Arguments:
    """Binds a view, with its offset as `NAME_offset`."""
    bound = bind(view)
    return {name: bound.region, f"{name}_offset": bound.offset}


def with_strides(name: str, view: Value) -> Arguments:
    """Binds a view, with its first three strides and its offset as `NAME_view`."""
    bound = bind(view)
    strides: list[Size] = [*view.strides, 0, 0][:3]
    return {name: bound.region, f"{name}_view": [*strides, bound.offset]}


def optional_tensor(builder: Builder, name: str, tensor: Value | None) -> Arguments:
    """Binds it whole and row-major, with its format as `NAME_FORMAT`."""
    value = in_order(builder, tensor or UNUSED)
    return {name: value, f"{name.upper()}_FORMAT": value.format if tensor else NO_FORMAT}


def epilogue_operand(epilogue: Term, result: Value) -> Value:
    """The one view that an epilogue may load, or a placeholder of the same shape."""
    return next(iter(loads(epilogue)), unused_view(result.shape))


def epilogue_arguments(
    kernel: str, epilogue: Term, target: Value, operand: Value
) -> tuple[Kernel, Arguments]:
    """For epilogue.glsl. Both views are [batch, rows, columns]."""
    linked = link(kernel, epilogue, [Computed(), *loads(epilogue)])
    pads = target.storage.zero_padded_row > 0
    return linked.kernel, {
        **with_strides("target", target),
        **with_strides("operand", operand),
        "TARGET_FORMAT": target.format,
        "OPERAND_FORMAT": operand.format,
        "TARGET_IN_QUADS": has_aligned_rows(target) and (is_multiple(target.shape[-1], 4) or pads),
        "PADS_ROWS": pads,
        "OPERAND_IN_QUADS": has_aligned_rows(operand) or not loads(epilogue),
        "literals": linked.literals,
        "column_count": target.shape[-1],
    }


def image_arguments(geometry: Geometry, source: Value) -> Arguments:
    """Pairs are (x, y). The source ends with [height, width, channels]."""
    (height, y_stride), (width, x_stride), _ = source.axes[-3:]
    return {
        "input_size": [width, height],
        "pixel_strides": [x_stride, y_stride],
        "padding": geometry.padding[::-1],
    }


def geometry_arguments(geometry: Geometry, source: Value) -> Arguments:
    """For geometry.glsl."""
    return {
        **image_arguments(geometry, source),
        "output_size": [*divisor(geometry.output[1]), *divisor(geometry.output[0])],
        "stride": [*divisor(geometry.stride[1]), *divisor(geometry.stride[0])],
        "taps": [*divisor(geometry.size[1]), geometry.taps],
        "dilation": geometry.dilation[::-1],
    }


def rule_arguments(rule: Rule) -> Arguments:
    """For ranges.glsl."""
    return {
        "FORMULA": rule.formula,
        "ceiling": rule.ceiling,
        "intervals": rule.intervals,
        "eps": rule.eps,
        "quant_min": rule.quant_min,
        "quant_max": rule.quant_max,
        "fixed_zero": rule.fixed_zero,
    }


def qparam_arguments(builder: Builder, name: str, qparam: QParam) -> tuple[Value | None, Arguments]:
    """For qparams.glsl. If it has an element for each block, the caller binds the part it needs."""
    table, source, literal = UNUSED, QParamSource.LITERAL, 0
    if isinstance(qparam, Value):
        table = compact(in_order(builder, qparam))
        source = QParamSource.SHARED if table.count == 1 else QParamSource.PER_BLOCK
        stored = table.format
    elif isinstance(qparam, int) and -(1 << 31) <= qparam < 1 << 31:
        stored, literal = INT32, qparam
    else:
        stored, literal = FLOAT32, float_bits(qparam)
    return table if source == QParamSource.PER_BLOCK else None, {
        f"{name}s": table,
        f"{name}_literal": literal,
        f"{name.upper()}_SOURCE": source,
        f"{name.upper()}_FORMAT": stored,
    }
