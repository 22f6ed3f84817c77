"""A constant weight, as codes and what decodes them, and its packed form. See panels.glsl."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, isfinite, nan
from typing import Any

import torch

from vkq.backend.ir.formats import (
    FLOAT32,
    Format,
    Kind,
    dtype_with_bits_of,
    format_of,
    integer_range,
    narrowest_format,
)
from vkq.backend.ir.values import Value, compact, compact_floats, constant
from vkq.backend.weights.float8_scales import as_float8_and_gains
from vkq.backend.weights.superblocks import SUPERBLOCK, Superblocks

PANEL = 32
_SLAB = 64 * PANEL  # columns to work on at a time, which bounds the memory that export needs
_LARGEST_ZERO = 1 << 24  # past it, sums before their scales might overflow


def codes_per_packet(bits: int) -> int:
    """A packet is the fewest codes of one column that fill whole words and whole quads."""
    return 32 // gcd(bits, 8)


@dataclass(frozen=True, eq=False)
class Weight:
    """(codebook[code] - zero) * scale. Each table is a grid of blocks of the codes' rank."""

    codes: torch.Tensor
    scales: torch.Tensor | None = None
    zeros: torch.Tensor | None = None
    codebook: torch.Tensor | None = None  # with one more dimension, of entries
    superblocks: Superblocks | None = None  # the same scales and zero points, in fewer bits
    rounding: Format | None = None  # of narrow floats, if the model casts the decoded weight

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Weight:
        superblocks = self.superblocks.map(change) if self.superblocks else None
        scales, zeros, codebook = (
            None if t is None else change(t) for t in (self.scales, self.zeros, self.codebook)
        )
        return Weight(change(self.codes), scales, zeros, codebook, superblocks, self.rounding)

    def rounded_to(self, stored: Format) -> Weight | None:
        """Returns the weight after a cast to that format, or None if no kernel can decode that."""
        if stored in (FLOAT32, self.rounding):
            return self
        if stored.is_integer or self.rounding:
            return None
        if not self.qparams and self.codebook is not None:
            entries = self.codebook.to(dtype_with_bits_of(stored))
            return replace(self, codebook=entries.to(self.codebook.dtype))
        loses_nothing = not self.qparams and self.codes.itemsize == 1 and stored.bits == 16
        return self if loses_nothing else replace(self, rounding=stored)

    @property
    def qparams(self) -> list[torch.Tensor]:
        return [table for table in (self.scales, self.zeros) if table is not None]

    @property
    def groups(self) -> int:
        return max((table.shape[-1] for table in self.qparams), default=1)

    def per_row(self) -> Weight:
        """With scales and zero points spelled out for each index of the first dimension."""

        def spread(table: torch.Tensor | None) -> torch.Tensor | None:
            if table is None:
                return None
            rows = table.repeat_interleave(len(self.codes) // len(table), 0)
            return rows.expand(*rows.shape[:-1], self.groups)

        return replace(self, scales=spread(self.scales), zeros=spread(self.zeros))


@dataclass(frozen=True, eq=False)
class Matrix:
    """Codes of [N, taps, K], with scales and zero points of [N, groups]."""

    codes: torch.Tensor
    format: Format
    scales: torch.Tensor | None
    zeros: torch.Tensor | None
    codebook: torch.Tensor | None  # [blocks of N, blocks of K, entries]
    superblocks: Superblocks | None = None  # what kernels then read for scales and zero points
    gains: torch.Tensor | None = None  # [N]. If it has these factors too, its scales are float8.
    rounding: Format | None = None  # a kernel rounds each weight to this, after its scale

    def __post_init__(self) -> None:
        for table in (self.scales, self.zeros):  # a kernel reads both at one place
            assert table is None or table.shape == (len(self.codes), self.groups)

    @staticmethod
    def of(weight: Weight) -> Matrix | None:
        """From [N, taps, K]. None if no kernel can decode it."""
        if not _can_be_packed(weight):
            return None
        weight = weight.per_row()
        codes, stored = weight.codes, format_of(weight.codes.dtype)
        scales, zeros, codebook = (
            None if table is None else table[:, 0]
            for table in (weight.scales, weight.zeros, weight.codebook)
        )
        if codebook is not None:
            stored = Format(Kind.UNSIGNED, (codebook.shape[-1] - 1).bit_length())
        elif stored.is_integer and not codes.is_meta:
            codes, zeros, stored = _centred(codes, zeros, weight.groups)
        while weight.groups > 1 and codes.shape[-1] // weight.groups % codes_per_packet(
            stored.bits
        ):
            stored = replace(stored, bits=stored.bits + 1)  # until a group is whole packets
        matrix = Matrix(codes, stored, scales, zeros, codebook, rounding=weight.rounding)
        if weight.rounding:  # the kernel needs each scale whole, and to the last bit
            return matrix
        is_block_float = stored.kind != Kind.SIGNED and zeros is None and matrix.has_group_scales
        if is_block_float and scales is not None and (narrow := as_float8_and_gains(scales)):
            return replace(matrix, scales=narrow[0], gains=narrow[1])
        return replace(matrix, superblocks=_superblocks_for(matrix, weight))

    @property
    def groups(self) -> int:
        return max((t.shape[1] for t in (self.scales, self.zeros) if t is not None), default=1)

    @property
    def has_group_scales(self) -> bool:
        """Whether a kernel scales as it goes along K.

        One scale for a column can wait to the end, unless each weight is rounded after it.
        """
        return self.scales is not None and (self.groups > 1 or self.rounding is not None)

    @property
    def kind(self) -> object:
        """Matrices of one kind can be joined."""
        tables = [None if t is None else (t.dtype, t.shape[1]) for t in (self.scales, self.zeros)]
        codebook = self.byte_codebook or id(self.codebook)
        levels = self.superblocks and (self.superblocks.format, self.superblocks.zero_shift)
        return (
            self.codes.shape[1:],
            self.codes.dtype,
            self.format,
            *tables,
            codebook,
            levels,
            self.gains is None,
            self.rounding,
        )

    @cached_property
    def byte_codebook(self) -> tuple[int, ...] | None:
        """The entries, if 4-bit codes stand for int8 values. Kernels then see int8 weights."""
        book = self.codebook
        if book is None or book.is_meta or book.shape != (1, 1, 16) or self.format.bits != 4:
            return None
        is_whole_packets = self.codes.shape[2] % codes_per_packet(4) == 0  # no code pads with zero
        are_bytes = torch.equal(book, book.round().clamp(-128, 127))
        return tuple(book.flatten().int().tolist()) if is_whole_packets and are_bytes else None

    @property
    def decoded_format(self) -> Format:
        return format_of(torch.int8) if self.byte_codebook else self.format

    @staticmethod
    def join(parts: Sequence[Matrix]) -> Matrix:
        def joined(name: str) -> torch.Tensor:
            return torch.cat([getattr(part, name) for part in parts])

        tables: dict[str, Any] = {
            n: joined(n) for n in ("scales", "zeros", "gains") if getattr(parts[0], n) is not None
        }
        own = [part.superblocks for part in parts if part.superblocks]
        superblocks = Superblocks.join(own) if own else None
        return replace(parts[0], codes=joined("codes"), superblocks=superblocks, **tables)

    def with_joined_taps(self, taps: int, pixel: int, k: int) -> Matrix:
        """Makes one tap of so many. Each is first padded to `pixel` codes, and the whole to k."""
        n = len(self.codes)
        pixels = self._padded(self.codes, pixel, slice(None))
        return replace(self, codes=self._padded(pixels.view(n, -1, taps * pixel), k, slice(None)))

    def _padded(self, codes: torch.Tensor, k: int, columns: slice) -> torch.Tensor:
        """With codes that stand for zero."""
        zeros = codes.new_zeros(1, 1) if self.zeros is None else self.zeros[columns, -1:]
        fill = zeros.to(codes.dtype)[:, None].expand(*codes.shape[:2], k - codes.shape[2])
        return torch.cat([codes, fill], 2)

    @property
    def has_whole_zeros(self) -> bool:
        return self.zeros is None or not (self.zeros.is_floating_point() or self.superblocks)

    @cached_property
    def largest(self) -> float:
        """A bound on the size of a weight before its scale. Unknown, and NaN, in a dry run."""
        if self.codes.is_meta:
            return nan
        if self.codebook is not None:
            size = float(self.codebook.abs().max())
        elif self.format.is_integer:
            size = 2.0 ** (self.format.bits - 1)
        else:
            size = float(
                torch.stack([s.float().abs().max() for s in self.codes.split(_SLAB)]).max()
            )
        return size + (0 if self.zeros is None else float(self.zeros.abs().max()))

    @property
    def is_finite_float8(self) -> bool:
        return self.format.kind in (Kind.E4M3, Kind.E5M2) and isfinite(self.largest)

    @cached_property
    def packed(self) -> Value:
        """[panels, words]"""
        slabs = range(0, len(self.codes), _SLAB)
        words = constant(torch.cat([self._pack(slice(first, first + _SLAB)) for first in slabs]))
        words.storage.packed = self._describe(), self.codes.numel()
        return words

    def _describe(self) -> str:
        if self.codebook is not None:
            return f"{self.format.name} into a codebook"
        if self.groups > 1:
            return f"{self.format.name} in groups of {self.codes.shape[2] // self.groups}"
        return self.format.name

    def _pack(self, columns: slice) -> torch.Tensor:
        codes, bits = self.codes[columns], self.format.bits
        k = codes.shape[2] + -codes.shape[2] % codes_per_packet(bits)
        codes = self._padded(codes, k, columns).flatten(1)
        if not self.format.is_integer:
            words = (codes.float() if bits == 32 else codes).contiguous().view(torch.int32)
            return panels(words)
        return panels(_interleaved(codes, bits))

    @cached_property
    def packed_scales(self) -> Value | None:
        if self.superblocks:
            return constant(panels(self.superblocks.fields), stored=self.superblocks.format)
        if self.gains is not None and self.scales is not None:
            return constant(panels(self.scales).to(torch.float8_e4m3fn))
        return (
            None if self.scales is None else compact_floats(constant(panels(self.scales.float())))
        )

    @cached_property
    def packed_zeros(self) -> Value | None:
        if self.zeros is None or self.superblocks:
            return None
        return compact(constant(panels(self.zeros)))

    @cached_property
    def packed_factors(self) -> Value | None:
        return compact(constant(panels(self.superblocks.factors))) if self.superblocks else None

    @cached_property
    def packed_codebook(self) -> Value | None:
        return None if self.codebook is None else constant(self.codebook)

    @cached_property
    def codebook_of_pairs(self) -> Value | None:
        """For each byte of two codes, their entries: one in byte 0 of a word, and one in byte 2."""
        if self.byte_codebook is None:
            return None
        entries = torch.tensor(self.byte_codebook, dtype=torch.int32) & 0xFF
        return constant(entries[:, None] << 16 | entries)

    def column_sums(self) -> torch.Tensor:
        """Of the weights as a kernel decodes them, in fp64."""
        sums = []
        for first in range(0, len(self.codes), _SLAB):
            part = slice(first, first + _SLAB)
            values = self.codes[part].flatten(1)
            if self.codebook is not None:
                book = self.codebook
                rows = torch.arange(first, first + len(values)) // (len(self.codes) // len(book))
                blocks = torch.arange(values.shape[1]) // (values.shape[1] // book.shape[1])
                values = book[rows[:, None], blocks, values.long()]
            groups = values.float().unflatten(1, (self.groups, -1))
            total = groups.sum(2).double()
            total -= 0 if self.zeros is None else self.zeros[part].double() * groups.shape[2]
            if self.scales is not None and self.has_group_scales:
                total *= self.scales[part]
            sums.append(total.sum(1))
        return torch.cat(sums)


def _can_be_packed(weight: Weight) -> bool:
    codes, groups = weight.codes, weight.groups
    if codes.numel() == 0 or any(table.shape[2] not in (1, groups) for table in weight.qparams):
        return False
    if groups > 1 and codes.shape[2] // groups % 4:  # a group is whole quads
        return False
    zeros = weight.zeros
    if zeros is not None and not zeros.is_meta and not zeros.double().abs().max() <= _LARGEST_ZERO:
        return False
    if codes.is_floating_point() or codes.dtype.itemsize == 1 or weight.codebook is not None:
        return True
    # Wider integers must span no more than 8 bits, which a dry run cannot know.
    if codes.is_meta:
        return False
    low, high = integer_range(codes)
    return high - low <= 255


def _superblocks_for(matrix: Matrix, weight: Weight) -> Superblocks | None:
    """Returns the weight's, if a kernel can read them with the matrix's codes."""
    (n, taps, k), own = matrix.codes.shape, weight.superblocks
    if own is None or matrix.codebook is not None or taps > 1 or matrix.groups == 1:
        return None
    is_in_rows = own.fields.shape == (n, 1, matrix.groups) and own.factors.shape[:2] == (n, 1)
    keeps_zeros = (matrix.zeros is None) == (weight.zeros is None)
    if not (is_in_rows and keeps_zeros and own.factors.shape[2] * SUPERBLOCK == k):
        return None
    shift = int(matrix.codes[0, 0, 0]) - int(weight.codes[0, 0, 0])  # by which they were centred
    return replace(own.map(lambda table: table[:, 0]), zero_shift=shift)


def _interleaved(codes: torch.Tensor, bits: int) -> torch.Tensor:
    """From [N, K] to [N, words]. Byte i of a packet's words holds code i of each of its quads."""
    quads_per_packet = codes_per_packet(bits) // 4
    fields = codes.to(torch.uint8) & ((1 << bits) - 1)
    quads = torch.unflatten(fields, 1, (-1, quads_per_packet, 4))
    packets = quads.new_zeros(*quads.shape[:2], quads_per_packet * bits // 8, 4)
    for quad in range(quads_per_packet):
        word, shift = divmod(quad * bits, 8)
        packets[:, :, word] |= quads[:, :, quad] << shift
        if shift + bits > 8:  # the rest goes into the next word
            packets[:, :, word + 1] |= quads[:, :, quad] >> (8 - shift)
    return packets.flatten(1).view(torch.int32)


def panels(table: torch.Tensor) -> torch.Tensor:
    """From [columns, words] to [panels, words * PANEL]."""
    padded = torch.cat([table, table.new_zeros(-len(table) % PANEL, table.shape[1])])
    return torch.unflatten(padded, 0, (-1, PANEL)).transpose(1, 2).flatten(1)


def _centred(
    codes: torch.Tensor, zeros: torch.Tensor | None, groups: int
) -> tuple[torch.Tensor, torch.Tensor | None, Format]:
    """Signed codes in as few bits as they need. Zero points that are all equal go into them."""
    low, high = integer_range(codes)
    zeros = codes.new_zeros(len(codes), groups) if zeros is None else zeros
    whole = bool((zeros.double() == zeros.double().round()).all())
    least, greatest = integer_range(zeros.long())
    if codes.shape[2] % 32:  # K may be padded with zero points, as codes
        whole = whole and max(high, greatest) - min(low, least) <= 255
        low, high = (min(low, least), max(high, greatest)) if whole else (low, high)
    zeros = zeros.long() if whole else zeros.float()

    def signed_bits(shift: int) -> int:
        return narrowest_format(min(low - shift, -1), high - shift).bits

    centre = (low + high + 1) // 2
    if whole and least == greatest and signed_bits(least) <= signed_bits(centre):
        centre, shifted = least, None
    else:
        shifted = zeros - centre
    if centre != 0 or codes.dtype != torch.int8:
        codes = (codes.to(torch.promote_types(codes.dtype, torch.int16)) - centre).to(torch.int8)
    return codes, shifted, Format(Kind.SIGNED, signed_bits(centre))
