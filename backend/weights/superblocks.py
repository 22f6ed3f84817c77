"""Scales and zero points in two levels, as llama.cpp's K types have them. See superblocks.glsl."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vkq.backend.ir.formats import Format, Kind, integer_range

SUPERBLOCK = 256  # weights

_FACTOR_GAIN = 1024  # makes every fp16 number a normal one
_MULTIPLE_BITS = (4, 6)  # where a group has two


@dataclass(frozen=True, eq=False)
class Superblocks:
    """Its tables have the rank of the weight's codes."""

    fields: Tensor  # each group's multiples
    factors: Tensor  # each superblock's word
    format: Format  # of the fields
    zero_shift: int = 0  # what has been added to every code and zero point

    @staticmethod
    def of(multiples: Sequence[Tensor], factors: Sequence[Tensor]) -> Superblocks | None:
        """Takes those of the scales, and perhaps of the offsets. None if they do not fit."""
        halves = [(each * _FACTOR_GAIN).half() for each in factors]
        for half, factor in zip(halves, factors, strict=True):
            is_normal = (half.abs() >= torch.finfo(torch.half).tiny) | (half == 0)
            if not (is_normal.all() and torch.equal(half.float() / _FACTOR_GAIN, factor.float())):
                return None
        words = [each.view(torch.int16).int() & 0xFFFF for each in halves]
        if len(multiples) == 1:
            fits = multiples[0].dtype == torch.int8
            return Superblocks(multiples[0], words[0], Format(Kind.SIGNED, 8)) if fits else None

        if multiples[0].shape != multiples[1].shape or words[0].shape != words[1].shape:
            return None
        least, greatest = integer_range(torch.stack(list(multiples)))
        bits = next((each for each in _MULTIPLE_BITS if greatest < 1 << each), None)
        if least < 0 or bits is None:
            return None
        fields = multiples[0].short() | multiples[1].short() << bits
        both = Format(Kind.UNSIGNED, 2 * bits)
        return Superblocks(fields, words[0] | words[1] << 16, both)

    def map(self, change: Callable[[Tensor], Tensor]) -> Superblocks:
        return replace(self, fields=change(self.fields), factors=change(self.factors))

    @staticmethod
    def join(parts: Sequence[Superblocks]) -> Superblocks:
        fields = torch.cat([each.fields for each in parts])
        return replace(parts[0], fields=fields, factors=torch.cat([p.factors for p in parts]))
