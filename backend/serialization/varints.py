"""Stores a kernel in half the bytes. Nearly all of SPIR-V's words are small numbers."""

import numpy as np

_SHIFTS = np.arange(0, 32, 7, dtype=np.uint32)
_GOES_ON = 0x80


def to_varints(code: bytes) -> bytes:
    """Writes each word as LEB128: seven bits to a byte, whose top bit says that another follows."""
    rests = np.frombuffer(code, "<u4")[:, None] >> _SHIFTS
    digits = np.where(rests >= _GOES_ON, rests | _GOES_ON, rests).astype(np.uint8)
    return bytes(digits[(rests > 0) | (_SHIFTS == 0)].tobytes())


def from_varints(stored: bytes) -> bytes:
    digits = np.frombuffer(stored, np.uint8)
    ends = np.flatnonzero(digits < _GOES_ON) + 1
    starts = np.concatenate([[0], ends[:-1]])
    places = np.arange(len(digits)) - np.repeat(starts, ends - starts)
    values = (digits % _GOES_ON).astype(np.uint32) << _SHIFTS[places]
    return bytes(np.add.reduceat(values, starts).astype("<u4").tobytes())
