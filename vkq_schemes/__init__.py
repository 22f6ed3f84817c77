"""The quantization schemes of vkq.recipes and of the command line.

This stands apart from vkq, so that the command line can list them without importing PyTorch.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scheme:
    weight_bits: int
    quantizes_inputs: bool  # of linear layers: to int8, with a scale for each token


SCHEMES = {
    "4w": Scheme(weight_bits=4, quantizes_inputs=False),
    "8w": Scheme(weight_bits=8, quantizes_inputs=False),
    "8da4w": Scheme(weight_bits=4, quantizes_inputs=True),
    "8da8w": Scheme(weight_bits=8, quantizes_inputs=True),
}
DEFAULT_SCHEME = "8da4w"
