"""A constant weight, as codes and what decodes them, and its packed form. See panels.glsl."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

import torch

from vkq.backend.ir.formats import Format, Kind, format_of, integer_range, narrowest_format
from vkq.backend.ir.values import Value, compact, constant

PANEL = 32
_SLAB = 64 * PANEL  # columns to work on at a time, which bounds the memory that export needs


def step_depth(bits: int) -> int:
    """The fewest codes that fill whole words and whole quads."""
    return 32 // gcd(bits, 8)


@dataclass(frozen=True, eq=False)
class Weight:
    """(codebook[code] - zero) * scale. Each table is a grid of blocks of the codes' rank."""

    codes: torch.Tensor
    scales: torch.Tensor | None = None
    zeros: torch.Tensor | None = None
    codebook: torch.Tensor | None = None  # with one more dimension, of entries

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Weight:
        tables = (
            None if t is None else change(t) for t in (self.scales, self.zeros, self.codebook)
        )
        return Weight(change(self.codes), *tables)

    @property
    def groups(self) -> int:
        return max((t.shape[-1] for t in (self.scales, self.zeros) if t is not None), default=1)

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
    """Codes of [columns, taps, depth], with scales and zero points of [columns, groups]."""

    codes: torch.Tensor
    format: Format
    scales: torch.Tensor | None
    zeros: torch.Tensor | None
    codebook: torch.Tensor | None  # [column blocks, depth blocks, entries]

    @staticmethod
    def of(weight: Weight) -> Matrix:
        """From [columns, taps, depth]. Groups are whole quads, and only without taps."""
        weight = weight.per_row()
        codes, stored = weight.codes, format_of(weight.codes.dtype)
        scales, zeros, codebook = (
            None if table is None else table[:, 0]
            for table in (weight.scales, weight.zeros, weight.codebook)
        )
        if codebook is not None:
            stored = Format(Kind.UNSIGNED, (codebook.shape[-1] - 1).bit_length())
        elif stored.is_integer and not codes.is_meta:
            codes, zeros, stored = _centred(codes, zeros)
        while weight.groups > 1 and codes.shape[-1] // weight.groups % step_depth(stored.bits):
            stored = replace(stored, bits=stored.bits + 1)
        return Matrix(codes, stored, scales, zeros, codebook)

    @property
    def groups(self) -> int:
        return max((t.shape[1] for t in (self.scales, self.zeros) if t is not None), default=1)

    @property
    def kind(self) -> object:
        """Matrices of one kind can be joined."""
        tables = [None if t is None else (t.dtype, t.shape[1]) for t in (self.scales, self.zeros)]
        return self.codes.shape[1:], self.codes.dtype, self.format, tables, id(self.codebook)

    @staticmethod
    def join(parts: Sequence[Matrix]) -> Matrix:
        def joined(name: str) -> torch.Tensor:
            return torch.cat([getattr(part, name) for part in parts])

        tables = {n: joined(n) for n in ("scales", "zeros") if getattr(parts[0], n) is not None}
        return replace(parts[0], codes=joined("codes"), **tables)  # type: ignore[arg-type]

    @property
    def has_whole_zeros(self) -> bool:
        return self.zeros is None or not self.zeros.is_floating_point()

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
        extra = -codes.shape[2] % step_depth(bits)
        # The depth is padded with codes that stand for zero.
        fill = (
            codes.new_zeros(1, 1)
            if self.zeros is None
            else self.zeros[columns, -1:].to(codes.dtype)
        )
        codes = torch.cat([codes, fill[:, None].expand(*codes.shape[:2], extra)], 2).flatten(1)
        if not self.format.is_integer:
            words = (codes.float() if bits == 32 else codes).contiguous().view(torch.int32)
            return panels(words)
        quads = (codes.to(torch.uint8) & (1 << bits) - 1).unflatten(
            1, (-1, step_depth(bits) // 4, 4)
        )
        step = quads.new_zeros(*quads.shape[:2], quads.shape[2] * bits // 8, 4)
        for quad in range(quads.shape[2]):
            word, shift = divmod(quad * bits, 8)
            step[:, :, word] |= quads[:, :, quad] << shift
            if shift + bits > 8:
                step[:, :, word + 1] |= quads[:, :, quad] >> 8 - shift
        return panels(step.flatten(1).view(torch.int32))

    @cached_property
    def packed_scales(self) -> Value | None:
        return None if self.scales is None else constant(panels(_narrowed(self.scales)))

    @cached_property
    def packed_zeros(self) -> Value | None:
        return None if self.zeros is None else compact(constant(panels(self.zeros)))

    def column_sums(self, scaled: bool) -> torch.Tensor:
        """Of the decoded weights, in fp64."""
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
            sums.append(
                (total * self.scales[part] if scaled and self.scales is not None else total).sum(1)
            )
        return torch.cat(sums)


def panels(table: torch.Tensor) -> torch.Tensor:
    """From [columns, words] to [panels, words * PANEL]."""
    padded = torch.cat([table, table.new_zeros(-len(table) % PANEL, table.shape[1])])
    return torch.unflatten(padded, 0, (-1, PANEL)).transpose(1, 2).flatten(1)


def _narrowed(scales: torch.Tensor) -> torch.Tensor:
    """Scales that came from a half-precision model lose nothing in 16 bits."""
    if scales.is_meta:
        return scales
    exact = (h for d in (torch.bfloat16, torch.half) if ((h := scales.to(d)) == scales).all())
    return next(exact, scales.float())


def _centred(
    codes: torch.Tensor, zeros: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor | None, Format]:
    """Signed codes in as few bits as they need. Zero points that are all equal go into them."""
    low, high = integer_range(codes)
    zeros = codes.new_zeros(len(codes), 1) if zeros is None else zeros
    whole = bool((zeros.double() == zeros.double().round()).all())
    least, greatest = integer_range(zeros.long())
    if codes.shape[2] % 32:  # the depth may be padded with zero points, as codes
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
