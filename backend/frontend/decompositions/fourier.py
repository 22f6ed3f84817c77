"""Fourier transforms, as matrix products. A long one is split into two short ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vkq.backend.frontend.complex_numbers import Complex
from vkq.backend.frontend.decompositions.complex_arithmetic import Parts, as_parts, multiply
from vkq.backend.frontend.decompositions.helpers import static
from vkq.backend.frontend.registry import decomposes_complex

_LONGEST_MATRIX = 512  # its two parts take 2 MB
_FORWARD, _INVERSE = -1, 1  # the exponent's sign


def _constant(numbers: Any) -> Parts:
    return Complex(numbers.real, numbers.imag).map(
        lambda part: torch.tensor(part.astype(np.float32))
    )


def _roots(rows: int, columns: int, n: int, sign: int) -> Any:
    """exp(sign * 2 pi i * row * column / n), with the zeros exact."""
    turns = np.outer(np.arange(rows), np.arange(columns)) % n / n
    return np.exp(sign * 2j * np.pi * turns).round(12) + 0j  # and no -0.0


def _transform(x: Parts | Tensor, n: int, sign: int, count: int) -> Parts:
    """Of the last dimension, extended with zeros to n. Gives the first `count` results."""
    length = (x if isinstance(x, Tensor) else x.real).shape[-1]
    if n <= _LONGEST_MATRIX:
        roots = _roots(length, count, n, sign)
        if isinstance(x, Complex):  # both parts in one product
            x, roots = torch.cat([x.real, x.imag], -1), np.concatenate([roots, 1j * roots])
        batch = x.unsqueeze(0)  # matmul would squeeze a vector's result in place
        return _constant(roots).map(lambda part: (batch @ part)[0])
    rows = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    whole = _by_factors(x, rows, n // rows, sign) if rows > 1 else _by_convolution(x, n, sign)
    return whole.map(lambda part: part[..., :count])


def _by_factors(x: Parts | Tensor, rows: int, columns: int, sign: int) -> Parts:
    """Cooley and Tukey's: as a matrix, transform the columns, turn each element, then the rows."""

    def by_column(part: Tensor) -> Tensor:
        whole = functional.pad(part, (0, rows * columns - part.shape[-1]))
        return torch.unflatten(whole, -1, (rows, columns)).mT

    first = _transform(
        by_column(x) if isinstance(x, Tensor) else x.map(by_column), rows, sign, rows
    )
    turned = multiply(first, _constant(_roots(columns, rows, rows * columns, sign)))
    second = _transform(turned.map(lambda part: part.mT), columns, sign, columns)
    return second.map(lambda part: part.mT.flatten(-2))


def _by_convolution(x: Parts | Tensor, n: int, sign: int) -> Parts:
    """Bluestein's, for a prime n: a convolution with a chirp, by transforms of a power of two."""
    padded = 1 << (2 * n).bit_length()
    chirp = np.exp(sign * 1j * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    taps = np.concatenate([chirp, np.zeros(padded - 2 * n + 1), chirp[:0:-1]]).conj()
    length = as_parts(x).real.shape[-1]
    spectrum = _transform(multiply(x, _constant(chirp[:length])), padded, _FORWARD, padded)
    filtered = multiply(spectrum, _constant(np.fft.fft(taps) / padded))
    return multiply(_transform(filtered, padded, _INVERSE, n), _constant(chirp))


def _along(x: Parts | Tensor, dimension: int, n: int, sign: int, count: int) -> Parts:
    last: Any = (
        x.movedim(dimension, -1)
        if isinstance(x, Tensor)
        else x.map(lambda part: part.movedim(dimension, -1))
    )
    return _transform(last, n, sign, count).map(lambda part: part.movedim(-1, dimension))


def _lengths(x: Tensor, dimensions: Sequence[int]) -> list[int]:
    return [static(x.shape[d], "a Fourier transform's length") for d in dimensions]


def _normalized(x: Tensor, lengths: Sequence[int], normalization: int) -> Tensor:
    """PyTorch's 0, 1 and 2 divide by 1, by the root of the count, and by the count."""
    return x * math.prod(lengths) ** (-normalization / 2) if normalization else x


@decomposes_complex("aten._fft_c2c")
def complex_to_complex(
    x: Parts, dimensions: Sequence[int], normalization: int, forward: bool
) -> Parts:
    lengths = _lengths(x.real, dimensions)
    for dimension, n in zip(dimensions, lengths, strict=True):
        x = _along(x, dimension, n, _FORWARD if forward else _INVERSE, n)
    return x.map(lambda part: _normalized(part, lengths, normalization))


@decomposes_complex("aten._fft_r2c")
def real_to_complex(
    x: Tensor, dimensions: Sequence[int], normalization: int, onesided: bool
) -> Parts:
    (n,) = _lengths(x, dimensions[-1:])
    half = _along(x, dimensions[-1], n, _FORWARD, n // 2 + 1 if onesided else n)
    whole = complex_to_complex(half, dimensions[:-1], normalization, forward=True)
    return whole.map(lambda part: _normalized(part, [n], normalization))


@decomposes_complex("aten._fft_c2r")
def complex_to_real(x: Parts, dimensions: Sequence[int], normalization: int, n: int) -> Tensor:
    last, n = dimensions[-1], static(n, "a Fourier transform's length")
    half = complex_to_complex(x, dimensions[:-1], normalization, forward=False)
    # The frequencies that are left out are conjugates, so their twins count twice.
    frequencies = np.arange(n // 2 + 1)
    counts = torch.tensor(np.where(2 * frequencies % n == 0, 1, 2).astype(np.float32))
    weighted = half.map(lambda part: part.movedim(last, -1)[..., : n // 2 + 1] * counts)
    return _normalized(
        _transform(weighted, n, _INVERSE, n).real.movedim(-1, last), [n], normalization
    )


@decomposes_complex("aten.istft", keep_whole=True)
def inverse_short_time(
    x: Parts,
    n: int,
    hop: int | None,
    window_length: int | None,
    window: Any,
    centred: bool,
    normalized: bool,
    _onesided: bool | None,
    length: int | None,
    returns_complex: bool,
) -> Any:
    """PyTorch's own decomposition reads the window's values, which an export cannot."""
    if returns_complex or isinstance(window, Complex):
        return NotImplemented
    hop, window_length = hop or n // 4, window_length or n
    window = torch.ones(window_length) if window is None else window
    before = (n - window_length) // 2
    window = functional.pad(window, (before, n - window_length - before))
    frames = complex_to_real(x.map(lambda part: part.mT), [-1], 1 if normalized else 2, n) * window

    start, covered = n // 2 if centred else 0, n + hop * (frames.shape[-2] - 1)
    samples = torch.arange(covered - 2 * start if length is None else length) + start
    envelope = _overlapped((window * window).expand(frames.shape[-2], n), hop, samples)
    return torch.where(samples < covered, _overlapped(frames, hop, samples) / envelope, 0.0)


def _overlapped(frames: Tensor, hop: int, samples: Tensor) -> Tensor:
    """For each sample, the sum over the frames that cover it. They lie `hop` apart."""
    count, n = frames.shape[-2:]
    frame = samples // hop - torch.arange(-(-n // hop))[:, None]
    within = samples - frame * hop
    covers = (frame >= 0) & (frame < count) & (within < n)
    read = frames.flatten(-2)[..., torch.where(covers, frame * n + within, 0)]
    return torch.where(covers, read, 0.0).sum(-2)
