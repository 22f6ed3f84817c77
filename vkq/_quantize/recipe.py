"""Decides a weight's format, from a scheme and the settings that go with it."""

from dataclasses import dataclass

from torch import Tensor

from vkq._format.schemes import DEFAULT_GROUP_SIZE, Scheme, check_sizes
from vkq._quantize.fitting import fit, round_to_nearest
from vkq._quantize.formats.integer import IntegerFormat
from vkq._quantize.gptq import InputStatistics
from vkq._quantize.weight_format import WEIGHT_FORMATS, CodedWeight, WeightFormat


@dataclass(frozen=True)
class Recipe:
    scheme: Scheme
    embedding_bits: int | None
    group_size: int | None
    search: bool
    is_calibrated: bool

    def __post_init__(self) -> None:
        check_sizes(self.scheme, self.embedding_bits, self.group_size)
        if self.scheme.weight_format != "integer" and not self.search:
            raise ValueError(f"a {self.scheme.weight_format}'s scales are always searched")

    def format_for(self, weight: Tensor, is_embedding: bool = False) -> WeightFormat:
        k, bits = weight.shape[1], self.scheme.weight_bits
        if self.embedding_bits and is_embedding:
            bits = self.embedding_bits
        wanted = self.group_size or DEFAULT_GROUP_SIZE
        smaller = range(wanted // DEFAULT_GROUP_SIZE * DEFAULT_GROUP_SIZE, 0, -DEFAULT_GROUP_SIZE)
        group = next((size for size in (wanted, *smaller) if k % size == 0), None)
        bytes_have_groups = self.scheme.weight_bits == 8 and self.group_size is not None
        if group is None or (bits == 8 and not bytes_have_groups):
            return IntegerFormat(8, k)
        own = WEIGHT_FORMATS.all()[self.scheme.weight_format]
        # A plain `quantize` must lower with any partitioner.
        is_signed = bits < 8 and (self.is_calibrated or own.is_vkq_only)
        return (own if bits == self.scheme.weight_bits else IntegerFormat)(bits, group, is_signed)

    def coded(
        self, weight: Tensor, stored: WeightFormat, statistics: InputStatistics | None = None
    ) -> CodedWeight:
        return fit(weight, stored, statistics) if self.search else round_to_nearest(weight, stored)
