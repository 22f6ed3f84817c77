"""A dispatch of any Vulkan backend, with all that it takes to compile it and to follow it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum


class Descriptor(IntEnum):
    """VkDescriptorType"""

    SAMPLED_IMAGE = 1
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7


@dataclass(frozen=True)
class Binding:
    descriptor: Descriptor
    place: str  # equal where two bindings start at the same memory
    size: int  # in bytes
    contents: bytes = b""  # its start, where that is known; the rest counts as zeros
    texel_bytes: int = 0  # of an image


@dataclass(frozen=True)
class Launch:
    kernel: str
    code: bytes  # SPIR-V, already specialized
    bindings: Mapping[int, Binding]
    push: bytes
    groups: tuple[int, int, int]
    threads: int  # of a workgroup
    needs_subgroups: bool = False  # full ones
    subgroup_size: int = 0  # or 0 for the GPU's usual one
    follows_barrier: bool = True
