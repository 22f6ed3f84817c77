"""The hot loops of vkq's kernels, with trip counts from a dispatch's constants and parameters."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from devtools.counts.machine_code import Trips

# By their names in the GLSL. Even a scalar is a list of words.
Arguments: TypeAlias = Mapping[str, Sequence[int]]


def loops_of(kernel: str, arguments: Arguments) -> list[Trips]:
    if kernel.startswith("matmul"):
        return _register_tiles(kernel, arguments)
    if kernel.startswith("shared_matmul"):
        return _slabs(arguments)
    if kernel.startswith("cooperative_matmul"):
        return [*_slabs(arguments), Trips(arguments["ROWS"][0])]  # and then it stores the tile
    raise KeyError(f"the loops of the kernel {kernel} are not described")


def _passes(arguments: Arguments) -> int:
    return arguments["CHUNK_PACKETS"][0] // arguments["UNROLLED_PACKETS"][0]


def _for_each_tap(arguments: Arguments, loop: Trips) -> list[Trips]:
    return [Trips(arguments["taps"][2], [loop]) if arguments["WINDOWED"][0] else loop]


def _register_tiles(kernel: str, arguments: Arguments) -> list[Trips]:
    passes = [Trips(_passes(arguments))] if _passes(arguments) > 1 else []
    loops = _for_each_tap(
        arguments, Trips(arguments["chunks"][0] / arguments["SPLIT_K"][0], passes)
    )
    after_an_overflow = Trips(0, [Trips(0)])
    return [*loops, after_an_overflow] if "half" in kernel else loops


def _slabs(arguments: Arguments) -> list[Trips]:
    return _for_each_tap(arguments, Trips(arguments["chunks"][0] * _passes(arguments)))
