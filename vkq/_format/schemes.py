"""The quantization schemes of vkq.recipes and of the command line."""

from collections.abc import Collection
from dataclasses import dataclass

WEIGHT_BITS = (3, 4, 5, 6, 8)
DEFAULT_SCHEME = "8da4w"
# Anything narrower changes some of Whisper's words and a detector's small objects, too seldom for a
# few samples to show it.
CAUTIOUS_SCHEME = "8w"
DEFAULT_GROUP_SIZE = 32
KV_CACHES = ("fp32", "fp16", "int8")
LOGITS = ("all", "last")


@dataclass(frozen=True)
class Scheme:
    weight_bits: int
    quantizes_inputs: bool  # of linear layers: to int8, with a scale for each token
    weight_format: str = "integer"  # a file of _quantize/formats


SCHEMES = {
    **{f"{bits}w": Scheme(bits, quantizes_inputs=False) for bits in WEIGHT_BITS},
    **{f"8da{bits}w": Scheme(bits, quantizes_inputs=True) for bits in WEIGHT_BITS},
    "codebook4": Scheme(4, quantizes_inputs=True, weight_format="codebook"),
    "codebook4w": Scheme(4, quantizes_inputs=False, weight_format="codebook"),
}


def check_choice(noun: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise ValueError(f"unknown {noun} {given!r}: use one of {', '.join(known)}")


def check_sizes(scheme: Scheme, embedding_bits: int | None, group_size: int | None) -> None:
    if embedding_bits not in (None, *WEIGHT_BITS):
        raise ValueError(f"an embedding's bits must be 3, 4, 5, 6 or 8, not {embedding_bits!r}")
    # A group must fill whole words, or the kernels would store its codes with more bits.
    unit = 32 if {scheme.weight_bits, embedding_bits} & {3, 5} else 16
    if group_size is not None and (group_size < 1 or group_size % unit):
        raise ValueError(f"the group size must be a multiple of {unit}, not {group_size}")
