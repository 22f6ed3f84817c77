"""How elements are stored on the device. shaders/include/formats.glsl reads them."""

import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch

from vkq.backend.ir.refusal import Unsupported


class Kind(IntEnum):
    FLOAT = 0
    BFLOAT = 1
    SIGNED = 2
    UNSIGNED = 3
    E4M3 = 4
    E5M2 = 5
    HALF = 6  # fp16 for the activations of an fp32 model: it saturates instead of overflowing


@dataclass(frozen=True)
class Format:
    kind: Kind
    bits: int

    @property
    def code(self) -> int:
        return self.kind * 256 + self.bits

    @property
    def name(self) -> str:
        if self.is_integer:
            return f"{'u' * (self.kind == Kind.UNSIGNED)}int{self.bits}"
        return str(dtype_with_bits_of(self)).removeprefix("torch.")

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.SIGNED, Kind.UNSIGNED)


FLOAT32 = Format(Kind.FLOAT, 32)
HALF = Format(Kind.HALF, 16)
INT32 = Format(Kind.SIGNED, 32)

HALF_DTYPES = (torch.float16, torch.bfloat16)

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1
FLOAT32_MAX = torch.finfo(torch.float32).max

_FORMATS = {
    torch.float64: FLOAT32,
    torch.float32: FLOAT32,
    torch.float16: Format(Kind.FLOAT, 16),
    torch.bfloat16: Format(Kind.BFLOAT, 16),
    torch.float8_e4m3fn: Format(Kind.E4M3, 8),
    torch.float8_e5m2: Format(Kind.E5M2, 8),
    torch.int64: INT32,
    torch.int32: INT32,
    torch.int16: Format(Kind.SIGNED, 16),
    torch.uint16: Format(Kind.UNSIGNED, 16),
    torch.int8: Format(Kind.SIGNED, 8),
    torch.uint8: Format(Kind.UNSIGNED, 8),
    torch.bool: Format(Kind.UNSIGNED, 8),
}


def format_of(dtype: torch.dtype) -> Format:
    if dtype not in _FORMATS:
        raise Unsupported(f"the dtype {dtype} is not supported")
    return _FORMATS[dtype]


def dtype_with_bits_of(stored: Format) -> torch.dtype | None:
    """The dtype with the same bits, if there is one."""
    if stored == HALF:
        return torch.float16
    alike = (d for d, f in _FORMATS.items() if f == stored and 8 * d.itemsize == stored.bits)
    return next(alike, None)


def float_bits(value: float) -> int:
    """The bits of a number once it is rounded to fp32."""
    with np.errstate(over="ignore"):
        return int(struct.unpack("<I", np.float32(value).tobytes())[0])


def within_float32(doubles: torch.Tensor) -> torch.Tensor:
    """Keeps finite fp64 values finite in fp32. As -inf, a mask of finfo.min would give NaN."""
    return _saturated(doubles, FLOAT32_MAX)


def _saturated(floats: torch.Tensor, largest: float) -> torch.Tensor:
    return torch.where(floats.isfinite(), floats.clamp(-largest, largest), floats)


def integer_range(tensor: torch.Tensor) -> tuple[int, int]:
    values = tensor.numpy()
    return (int(values.min()), int(values.max())) if values.size else (0, 0)


def narrowest_format(low: int, high: int) -> Format:
    if low >= 0:
        kind, bits = Kind.UNSIGNED, max(high.bit_length(), 1)
    else:
        kind, bits = Kind.SIGNED, max((~low).bit_length(), max(high, 0).bit_length()) + 1
    if bits <= 8:
        return Format(kind, bits)
    return Format(kind, 16) if bits <= 16 else INT32


def pack(tensor: torch.Tensor, stored: Format) -> bytes:
    """A tensor's elements in row-major order, lowest bits first."""
    flat = tensor.reshape(-1)
    if not stored.is_integer:
        flat = flat.float() if stored == FLOAT32 else flat
        if stored == HALF:
            flat = _saturated(flat, torch.finfo(torch.half).max).half()
        return flat.contiguous().view(torch.uint8).numpy().tobytes()
    if stored.bits == 12:
        pairs = np.pad(flat.numpy().astype("<u4"), (0, len(flat) % 2)).reshape(-1, 2)
        return bytes((pairs[:, :1] | pairs[:, 1:] << 12).view(np.uint8)[:, :3].tobytes())
    if stored.bits >= 8:
        return flat.numpy().astype(f"<u{stored.bits // 8}").tobytes()
    fields = flat.numpy().astype(np.uint8) & np.uint8((1 << stored.bits) - 1)
    groups = np.pad(fields, (0, -len(fields) % 8)).reshape(-1, 8)  # 8 fields fill whole bytes
    packed = np.zeros((len(groups), stored.bits + 1), np.uint8)
    for position in range(8):
        byte, shift = divmod(position * stored.bits, 8)
        packed[:, byte] |= groups[:, position] << np.uint8(shift)
        if shift + stored.bits > 8:
            packed[:, byte + 1] |= groups[:, position] >> np.uint8(8 - shift)
    return packed[:, :-1].tobytes()
