"""Operators on complex tensors, as operators on their real and imaginary parts."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from vkq.backend.frontend.complex_numbers import Complex
from vkq.backend.frontend.decompositions.helpers import as_float
from vkq.backend.frontend.registry import decomposes_complex

Parts: TypeAlias = Complex[Tensor]

# Each part of the result follows from the same part of the first argument alone.
_PARTWISE = (
    *("alias_copy", "clone", "detach_copy", "lift_fresh_copy", "view_copy", "permute_copy"),
    *("expand_copy", "unsqueeze_copy", "squeeze_copy.dim", "squeeze_copy.dims", "select_copy.int"),
    *("slice_copy.Tensor", "split_with_sizes_copy", "diagonal_copy", "unfold_copy", "flip"),
    *("repeat", "cat", "index.Tensor", "index_select", "gather"),
    *("neg", "sum.dim_IntList", "mean.dim", "cumsum"),
)


def as_parts(x: Any) -> Parts:
    """Of a tensor or a number, real or complex."""
    if isinstance(x, Complex):
        return x
    if isinstance(x, Tensor):
        return Complex(as_float(x), torch.zeros(x.shape))
    return Complex(torch.full((), float(x.real)), torch.full((), float(x.imag)))


def _on_each_part(name: str, x: Any, *rest: Any) -> Any:
    packet, _, overload = name.partition(".")
    # As a view: PyTorch's copying forms tie a dynamic size to the example's.
    operator = getattr(getattr(torch.ops.aten, packet.removesuffix("_copy")), overload or "default")
    # What can be given only by keyword is a dtype or a layout, which the parts do not have.
    rest = rest[: sum(not each.kwarg_only for each in operator._schema.arguments) - 1]
    parts = tree_map(as_parts, x, is_leaf=lambda each: isinstance(each, Complex))
    real, imag = (
        operator(
            tree_map(attrgetter(part), parts, is_leaf=lambda each: isinstance(each, Complex)), *rest
        )
        for part in ("real", "imag")
    )
    return tree_map(Complex, real, imag)


for _name in _PARTWISE:
    decomposes_complex(f"aten.{_name}")(partial(_on_each_part, _name))

decomposes_complex("dim_order_ops._clone_dim_order")(lambda x, *_: x)
decomposes_complex("aten.view_as_real_copy")(lambda x: torch.stack([x.real, x.imag], -1))
decomposes_complex("aten.view_as_complex_copy")(lambda x: Complex(x[..., 0], x[..., 1]))
decomposes_complex("aten.complex")(lambda *parts: Complex(*torch.broadcast_tensors(*parts)))
decomposes_complex("aten.polar")(
    lambda size, angle: Complex(size * angle.cos(), size * angle.sin())
)
decomposes_complex("aten.abs")(lambda x: torch.hypot(x.real, x.imag))
decomposes_complex("aten.angle")(lambda x: torch.atan2(x.imag, x.real))
decomposes_complex("aten.isnan")(lambda x: x.real.isnan() | x.imag.isnan())
decomposes_complex("aten.isinf")(lambda x: x.real.isinf() | x.imag.isinf())


@decomposes_complex("aten._conj_copy", "aten._conj_physical")
def conjugate(x: Parts) -> Parts:
    return Complex(x.real, -x.imag)


@decomposes_complex("aten._to_copy", "dim_order_ops._to_dim_order_copy")
def convert(x: Any, dtype: torch.dtype | None, *_: object) -> Any:
    if dtype is None or dtype.is_complex:
        return as_parts(x)
    return (x.real != 0) | (x.imag != 0) if dtype == torch.bool else x.real.to(dtype)


@decomposes_complex("aten.copy")
def copy_into(target: Any, source: Any, *_: object) -> Any:
    spread = as_parts(source).map(lambda part: part.expand(as_parts(target).real.shape))
    return spread if isinstance(target, Complex) else spread.real


@decomposes_complex("aten.full")
def full(shape: Sequence[int], fill: complex, *_: object) -> Parts:
    return as_parts(fill).map(lambda part: part.expand(shape))


decomposes_complex("aten.scalar_tensor")(lambda fill, *_: as_parts(fill))
decomposes_complex("aten.full_like")(lambda x, fill, *_: full(as_parts(x).real.shape, fill))


@decomposes_complex("aten.constant_pad_nd")
def pad(x: Parts, amounts: list[int], fill: complex) -> Parts:
    real = torch.constant_pad_nd(x.real, amounts, fill.real)
    return Complex(real, torch.constant_pad_nd(x.imag, amounts, fill.imag))


@decomposes_complex("aten.slice_scatter")
def slice_scatter(x: Parts, values: Parts, *where: Any) -> Parts:
    return Complex(
        x.real.slice_scatter(values.real, *where), x.imag.slice_scatter(values.imag, *where)
    )


@decomposes_complex("aten.where.self")
def where(condition: Tensor, x: Any, y: Any) -> Parts:
    x, y = as_parts(x), as_parts(y)
    return Complex(torch.where(condition, x.real, y.real), torch.where(condition, x.imag, y.imag))


def _sum(sign: int, x: Any, y: Any, alpha: complex) -> Parts:
    x, y = as_parts(x), as_parts(y) if alpha == 1 else multiply(y, alpha)
    return Complex(x.real.add(y.real, alpha=sign), x.imag.add(y.imag, alpha=sign))


decomposes_complex("aten.add.Tensor", "aten.add.Scalar")(partial(_sum, 1))
decomposes_complex("aten.sub.Tensor", "aten.sub.Scalar")(partial(_sum, -1))


def _is_real(x: Any) -> bool:
    return not isinstance(x, Complex | complex)


@decomposes_complex("aten.mul.Tensor", "aten.mul.Scalar")
def multiply(x: Any, y: Any) -> Parts:
    if _is_real(x) or _is_real(y):
        factor, other = (x, y) if _is_real(x) else (y, x)
        return as_parts(other).map(lambda part: part * factor)
    x, y = as_parts(x), as_parts(y)
    return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


@decomposes_complex("aten.div.Tensor", "aten.div.Scalar")
def divide(x: Any, y: Any) -> Parts:
    if _is_real(y):
        return as_parts(x).map(lambda part: part / y)
    # Smith's method, as in eager. It squares nothing, so it does not overflow early.
    x, y = as_parts(x), as_parts(y)
    is_upright = y.real.abs() < y.imag.abs()
    x, y = (where(is_upright, Complex(each.imag, -each.real), each) for each in (x, y))
    slope = torch.where(y.real == 0, 0.0, y.imag / y.real)
    size = y.real + y.imag * slope
    return Complex((x.real + x.imag * slope) / size, (x.imag - x.real * slope) / size)


@decomposes_complex("aten.eq.Tensor", "aten.eq.Scalar")
def equal(x: Any, y: Any) -> Tensor:
    x, y = as_parts(x), as_parts(y)
    are_equal: Tensor = (x.real == y.real) & (x.imag == y.imag)
    return are_equal


decomposes_complex("aten.ne.Tensor", "aten.ne.Scalar")(lambda x, y: ~equal(x, y))


@decomposes_complex("aten.mm", "aten.bmm")
def matrix_product(x: Parts, y: Parts) -> Parts:
    return Complex(x.real @ y.real - x.imag @ y.imag, x.real @ y.imag + x.imag @ y.real)
