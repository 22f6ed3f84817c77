"""From one float weight to its codes and scales."""

import torch
from torch import Tensor
from torchao.quantization import IntxUnpackedToInt8Tensor

from vkq._quantize.gptq import InputStatistics, gptq_levels
from vkq._quantize.scale_search import in_16_bits, searched_scales
from vkq._quantize.weight_format import CodedWeight, WeightFormat

_CACHED_ELEMENTS = 1 << 17  # searched together
_FED_BACK_ELEMENTS = 1 << 24  # rounded together; this bounds the memory that a large table needs


def fit(
    weight: Tensor, stored: WeightFormat, statistics: InputStatistics | None = None
) -> CodedWeight:
    """Searches for the scales, and then rounds to them as they will be stored."""
    k = weight.shape[1]
    importance = statistics.importance if statistics else torch.ones(k)

    def scales_of(rows: Tensor) -> Tensor:
        groups = rows.float().unflatten(1, (-1, stored.group))
        return searched_scales(groups, importance.view(-1, stored.group), stored)[..., 0]

    def codes_of(rows: Tensor, scales: Tensor) -> Tensor:
        if statistics:
            return stored.codes_of(gptq_levels(rows.float(), scales, statistics, stored))
        steps = rows.float() / scales.repeat_interleave(stored.group, 1)
        return stored.codes_of(stored.nearest_levels(steps))

    slabs = weight.split(max(_CACHED_ELEMENTS // k, 1))
    scales = in_16_bits(torch.cat([scales_of(rows) for rows in slabs]), weight.dtype)
    height = max(_FED_BACK_ELEMENTS // k, 1)
    codes = torch.cat(list(map(codes_of, weight.split(height), scales.split(height))))
    return CodedWeight(stored, codes.contiguous(), scales.to(weight.dtype))


def round_to_nearest(weight: Tensor, stored: WeightFormat) -> CodedWeight:
    """Rounds to nearest, as torchao's Intx configurations do."""
    code_dtype = getattr(torch, f"int{stored.bits}")
    quantized = IntxUnpackedToInt8Tensor.from_hp(weight, (1, stored.group), code_dtype)
    return CodedWeight(stored, quantized.qdata, quantized.scale, quantized.zero_point)
